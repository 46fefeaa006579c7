package collective

import (
	"context"
	"fmt"
	"hash/fnv"
	"slices"

	"github.com/gorun-hpc/gorun/internal/errs"
	"github.com/gorun-hpc/gorun/transport"
)

// noRank is the answer to a question that makes no sense. Every call refuses it.
const noRank = -1

// Grid is a Comm whose ranks stand at the points of a Cartesian grid, in row-major
// order: the last coordinate changes fastest. The Comm is the Grid's own; pass
// g.Comm to a function that takes one.
type Grid struct {
	*Comm
	axes []gridAxis
}

type gridAxis struct {
	length   int
	periodic bool
	stride   int // in ranks, from one coordinate to the next
}

// Grid returns a Dup of c, laid out as a grid with dims[i] ranks along axis i. Zeros in
// dims are replaced as by [Dims]. Axis i wraps around if periodic[i] is set; if periodic
// is nil, none does. Ranks that ask for different grids all get ErrMismatch.
func (c *Comm) Grid(ctx context.Context, dims []int, periodic []bool) (*Grid, error) {
	if periodic == nil {
		periodic = make([]bool, len(dims))
	}
	dims, err := fillDims(c.size, dims)
	if err == nil && len(periodic) != len(dims) {
		err = errs.Invalidf("there are %d dimensions, and periodic has %d", len(dims), len(periodic))
	}
	if err := c.concur(ctx, fmt.Sprintf("dimensions %v, periodic %v", dims, periodic), err); err != nil {
		return nil, failed("Grid", err)
	}
	group, err := c.group.Dup(ctx)
	if err != nil {
		return nil, failed("Grid", err)
	}
	axes := make([]gridAxis, len(dims))
	for i := range axes {
		axes[i] = gridAxis{length: dims[i], periodic: periodic[i]}
	}
	return newGrid(c.derive(group), axes), nil
}

// Sub returns a new Grid that has the given axes of g, in that order, and holds the ranks
// that stand where this one does on all others. So of a 2-D grid, Sub(ctx, 1) is this
// rank's row and Sub(ctx, 0) its column. It is a collective on g.
func (g *Grid) Sub(ctx context.Context, axes ...int) (*Grid, error) {
	if err := g.concur(ctx, fmt.Sprintf("axes %v", axes), g.checkAxes(axes)); err != nil {
		return nil, failed("Sub", err)
	}
	kept := make([]gridAxis, len(axes))
	origin, key := g.Rank(), 0
	for i, axis := range axes {
		kept[i] = g.axes[axis]
		at := kept[i].coord(g.Rank())
		origin, key = origin-at*kept[i].stride, key*kept[i].length+at
	}
	group, err := g.group.Split(ctx, origin, key)
	if err != nil {
		return nil, failed("Sub", err)
	}
	return newGrid(g.derive(group), kept), nil
}

func (g *Grid) checkAxes(axes []int) error {
	for i, axis := range axes {
		if axis < 0 || axis >= len(g.axes) {
			return errs.Invalidf("a grid of %d dimensions has no axis %d", len(g.axes), axis)
		}
		if slices.Contains(axes[:i], axis) {
			return errs.Invalidf("axis %d is named twice", axis)
		}
	}
	return nil
}

// concur is a collective that checks that all ranks have the same arguments,
// unless this rank has refused its own.
func (c *Comm) concur(ctx context.Context, arguments string, refusal error) error {
	if refusal != nil {
		c.group.Refuse(transport.Allreduce)
		return refusal
	}
	hash := fnv.New64a()
	hash.Write([]byte(arguments))
	extremes := []uint64{hash.Sum64(), ^hash.Sum64()}
	if err := AllreduceSlice(ctx, c, extremes, Max); err != nil || extremes[0] == ^extremes[1] {
		return err
	}
	return fmt.Errorf("%w: rank %d has %s, and another rank does not", ErrMismatch, c.Rank(), arguments)
}

// newGrid sets the strides of axes.
func newGrid(c *Comm, axes []gridAxis) *Grid {
	stride := c.size
	for i := range axes {
		stride /= axes[i].length
		axes[i].stride = stride
	}
	return &Grid{c, axes}
}

// Close closes g's Comm. Like [Comm.Close], it does nothing on nil.
func (g *Grid) Close() error {
	if g == nil {
		return nil
	}
	return g.Comm.Close()
}

// Dims returns the number of ranks along each axis.
func (g *Grid) Dims() []int {
	dims := make([]int, len(g.axes))
	for i, a := range g.axes {
		dims[i] = a.length
	}
	return dims
}

// Periodic returns, for each axis, whether it wraps around.
func (g *Grid) Periodic() []bool {
	periodic := make([]bool, len(g.axes))
	for i, a := range g.axes {
		periodic[i] = a.periodic
	}
	return periodic
}

// Coords returns where this rank stands.
func (g *Grid) Coords() []int { return g.CoordsOf(g.Rank()) }

// CoordsOf returns where a rank stands, or nil if g has no such rank.
func (g *Grid) CoordsOf(rank int) []int {
	if rank < 0 || rank >= g.size {
		return nil
	}
	coords := make([]int, len(g.axes))
	for i, a := range g.axes {
		coords[i] = a.coord(rank)
	}
	return coords
}

// RankOf returns the rank at coords. They wrap around on periodic axes, and past the
// edge of any other is ProcNull. Unless there is one for each axis it returns -1,
// which every call refuses.
func (g *Grid) RankOf(coords ...int) int {
	if len(coords) != len(g.axes) {
		return noRank
	}
	rank := 0
	for i, a := range g.axes {
		if rank = a.step(rank, coords[i], +1); rank == ProcNull {
			break
		}
	}
	return rank
}

// Shift returns the ranks that this one receives from and sends to when all send
// distance steps up an axis. With a distance of 1 they are its lower and its upper
// neighbour. Past an edge that is not periodic is ProcNull. If g has no such axis both
// are -1, which every call refuses.
func (g *Grid) Shift(axis, distance int) (source, dest int) {
	if axis < 0 || axis >= len(g.axes) {
		return noRank, noRank
	}
	a := g.axes[axis]
	return a.step(g.Rank(), distance, -1), a.step(g.Rank(), distance, +1)
}

func (a gridAxis) coord(rank int) int { return rank / a.stride % a.length }

// step returns the rank at sign*distance from the given one, or ProcNull.
func (a gridAxis) step(rank, distance, sign int) int {
	from := a.coord(rank)
	to := from + sign*(distance%a.length) // which cannot overflow
	if a.periodic {
		to = (to + a.length) % a.length
	} else if distance/a.length != 0 || to < 0 || to >= a.length {
		return ProcNull
	}
	return rank + (to-from)*a.stride
}
