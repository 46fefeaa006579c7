package collective

import (
	"context"
	"fmt"

	"github.com/gorun-hpc/gorun/internal/engine"
	"github.com/gorun-hpc/gorun/internal/errs"
)

// usualAxes is how many axes an exchange can have without allocating.
const usualAxes = 4

// Exchange sends a buffer to each neighbour, and receives one from each. Both slices hold
// two buffers for each axis: those at 2*axis face the lower neighbour, and those at
// 2*axis+1 the upper. What a rank sends down, its neighbour receives from above. Buffers
// that face ProcNull are ignored, and the others may be empty.
//
// The result is as if the axes were exchanged in order, and those whose buffers do not
// overlap are exchanged at once. So whole faces of an array (see [Buffer.Face]), which
// overlap at its edges, bring in the diagonal neighbours' edges and corners too. Within
// an axis, a buffer that is received must overlap no other.
//
// All ranks call g's exchanges in the same order, but each waits only for its neighbours,
// and the program's own messages never meet theirs. A rank gets ErrMismatch if a neighbour
// sends another length or type than it receives, or sends nothing because its own call
// has failed. g is still usable then, and the other buffers may have been written. Like
// a collective, an exchange that is cancelled revokes g.
func (g *Grid) Exchange(ctx context.Context, send, recv []Buffer) error {
	axes, refusal := g.plan(make([]engine.Axis, 0, usualAxes), send, recv)
	return failed("Exchange", g.group.Exchange(ctx, axes, refusal))
}

// Iexchange starts an Exchange. Several may be in flight, and advance side by side. The
// slices may be reused at once, though not the memory that their buffers refer to.
func (g *Grid) Iexchange(send, recv []Buffer) *Request {
	r, err := g.group.Iexchange(g.plan(make([]engine.Axis, 0, usualAxes), send, recv))
	if err != nil {
		r = engine.Finished(engine.Status{}, failed("Iexchange", err))
	}
	return (*Request)(r)
}

// plan appends g's axes to an empty slice. With an error, they still name the neighbours.
func (g *Grid) plan(axes []engine.Axis, send, recv []Buffer) ([]engine.Axis, error) {
	for axis := range g.axes {
		lower, upper := g.Shift(axis, 1)
		axes = append(axes, engine.Axis{Sides: [2]engine.Side{{Rank: lower}, {Rank: upper}}})
	}
	if want := 2 * len(axes); len(send) != want || len(recv) != want {
		return axes, errs.Invalidf("send has %d buffers and recv has %d, and not two for each of %d axes", len(send), len(recv), len(axes))
	}
	side := func(i int) *engine.Side { return &axes[i/2].Sides[i%2] }
	together := 0 // the first side of the axes that start at once
	for i := range send {
		switch {
		case side(i).Rank == ProcNull:
			continue
		case send[i].err != nil:
			return axes, fmt.Errorf("send[%d]: %w", i, send[i].err)
		case recv[i].err != nil:
			return axes, fmt.Errorf("recv[%d]: %w", i, recv[i].err)
		}
		side(i).Send, side(i).Recv = send[i].data, recv[i].data
		for j := i; j >= together; j-- {
			switch {
			case side(j).Rank == ProcNull:
			case !recv[i].overlaps(&send[j]) && (i == j || !recv[j].overlaps(&send[i]) && !recv[j].overlaps(&recv[i])):
			case i/2 == j/2:
				return axes, errs.Invalidf("on axis %d, a buffer that is received overlaps another", i/2)
			default:
				axes[i/2].Follows, together = true, i/2*2
			}
		}
	}
	return axes, nil
}
