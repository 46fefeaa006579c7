package ranktest

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/transport"
)

// UnevenKinds lists the v forms.
var UnevenKinds = []transport.Kind{transport.Scatterv, transport.Gatherv, transport.Allgatherv, transport.Alltoallv}

// Uneven is one call of a v form, which Check compares with a serial model.
type Uneven struct {
	Kind transport.Kind
	Type elem.Type
	Root int
	// Count gives the length of the part that one rank has for another. It is
	// symmetric, so that an Alltoallv can be in place.
	Count       func(a, b int) int
	Memory      Memory
	InPlace     bool
	Nonblocking bool
}

// Check makes the call on c, and returns an error unless the right bits, and no
// others, have changed.
func (call Uneven) Check(ctx context.Context, c *collective.Comm) error {
	if err := call.check(ctx, c); err != nil {
		return fmt.Errorf("%+v on %d ranks: %w", call, c.Size(), err)
	}
	return nil
}

// part returns what from has for to.
func (call Uneven) part(from, to int) []byte {
	if call.Kind == transport.Allgatherv {
		to = 0
	}
	return Pattern(call.Type, call.Count(from, to), 1000*from+to)
}

// partners lists the ranks that a side of rank's call has parts for.
func (call Uneven) partners(rank, size int, sliced bool) (ranks []int) {
	switch {
	case !sliced && call.Kind.Rooted():
		return []int{call.Root}
	case !sliced:
		return []int{rank}
	case !call.Kind.Rooted() || rank == call.Root:
		for partner := range size {
			ranks = append(ranks, partner)
		}
	}
	return ranks
}

func (call Uneven) check(ctx context.Context, c *collective.Comm) error {
	me := c.Rank()
	to, from := call.partners(me, c.Size(), call.Kind.Scatters()), call.partners(me, c.Size(), call.Kind.Gathers())
	shared := func(partner int) bool { return call.InPlace && (partner == me || call.Kind == transport.Alltoallv) }
	var inputs, before, after [][]byte
	for _, partner := range to {
		inputs = append(inputs, call.part(me, partner))
	}
	for _, partner := range from {
		want := call.part(partner, me)
		old := Pattern(call.Type, call.Type.Count(len(want)), -1)
		if shared(partner) {
			old = call.part(me, partner)
		}
		before, after = append(before, old), append(after, want)
	}
	in, send, err := call.scatter(c, inputs)
	if err != nil {
		return err
	}
	out, recv, err := call.scatter(c, before)
	if err != nil {
		return err
	}
	for i, partner := range to {
		if j := slices.Index(from, partner); j >= 0 && shared(partner) {
			send[i] = recv[j]
		}
	}
	if err := call.Run(ctx, c, send, recv); err != nil {
		return err
	}
	return errors.Join(out.Check(call.laidOut(after)), in.Check(call.laidOut(inputs)), in.Free(), out.Free())
}

// laidOut returns parts in reverse order, each behind an element that nothing may touch.
func (call Uneven) laidOut(parts [][]byte) (content []byte) {
	for _, part := range slices.Backward(parts) {
		content = append(append(content, Pattern(call.Type, 1, -2)...), part...)
	}
	return content
}

func (call Uneven) scatter(c *collective.Comm, parts [][]byte) (*Region, []collective.Buffer, error) {
	r, err := NewRegion(c, call.Memory, call.Type, call.laidOut(parts), false)
	if err != nil {
		return nil, nil, err
	}
	var buffers []collective.Buffer
	end := r.Len()
	for _, part := range parts {
		start := end - call.Type.Count(len(part))
		buffers, end = append(buffers, r.Sub(start, end)), start-1
	}
	return r, buffers, nil
}

// Run makes the call on the given parts. A side that is one Buffer has one.
func (call Uneven) Run(ctx context.Context, c *collective.Comm, send, recv []collective.Buffer) error {
	if call.Nonblocking {
		return collective.Waitall(ctx, call.start(c, send, recv))
	}
	switch call.Kind {
	case transport.Scatterv:
		return c.Scatterv(ctx, send, recv[0], call.Root)
	case transport.Gatherv:
		return c.Gatherv(ctx, send[0], recv, call.Root)
	case transport.Allgatherv:
		return c.Allgatherv(ctx, send[0], recv)
	default:
		return c.Alltoallv(ctx, send, recv)
	}
}

func (call Uneven) start(c *collective.Comm, send, recv []collective.Buffer) *collective.Request {
	switch call.Kind {
	case transport.Scatterv:
		return c.Iscatterv(send, recv[0], call.Root)
	case transport.Gatherv:
		return c.Igatherv(send[0], recv, call.Root)
	case transport.Allgatherv:
		return c.Iallgatherv(send[0], recv)
	default:
		return c.Ialltoallv(send, recv)
	}
}

// SweepUneven checks every v form in float32 with parts of up to each of counts, some
// of them empty, going round the roots and the in-place and nonblocking forms.
func SweepUneven(ctx context.Context, c *collective.Comm, memory Memory, counts ...int) error {
	turn := 0
	for _, count := range counts {
		for _, kind := range UnevenKinds {
			for _, inPlace := range []bool{false, true, c.Rank()%2 == 0} {
				turn++
				call := Uneven{
					Kind: kind, Type: elem.TypeFloat32, Root: turn % c.Size(), Memory: memory, InPlace: inPlace, Nonblocking: turn%5 < 2,
					Count: func(a, b int) int { return (count*((a+b+turn)%7) + 5) / 6 },
				}
				if err := call.Check(ctx, c); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
