package engine

import (
	"cmp"

	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/transport"
)

// A comparison is the scheduler's barrier. It reduces the ranks' signatures to the
// least and the greatest, which are the same only if all are. Its messages do not
// depend on the signatures, so ranks that disagree still meet.
type comparison struct {
	group     *Group
	mine      transport.Shape
	extremes  [1]extremes
	execution *execution
}

type extremes struct{ least, greatest signed }

type signed struct {
	transport.Shape
	rank int
}

func (s *scheduler) startComparison(g *Group, signature *transport.Shape) *comparison {
	mine := signed{*signature, g.rank}
	c := &comparison{group: g, mine: *signature, extremes: [1]extremes{{mine, mine}}}
	b := transport.HostBuffer(elem.Bytes(c.extremes[:]))
	c.execution = s.newExecution(g, transport.Allreduce, 0)
	c.execution.onBlocks(b, b)
	c.execution.problem.Count, c.execution.problem.Width = 1, b.Len()
	c.execution.reduction = reduction{op: elem.Commutative, combine: widen}
	return c
}

// Poll implements transport.Task.
func (c *comparison) Poll() (transport.State, error) {
	state, err := c.execution.Poll()
	found := &c.extremes[0]
	if state != transport.Done || err != nil || found.least.Shape == found.greatest.Shape {
		return state, err
	}
	return state, transport.Compare((*members)(c.group), func(rank int) transport.Shape {
		switch rank {
		case found.least.rank:
			return found.least.Shape
		case found.greatest.rank:
			return found.greatest.Shape
		default:
			return c.mine
		}
	})
}

func widen(acc, in []byte) {
	a, b := &elem.View[extremes](acc)[0], &elem.View[extremes](in)[0]
	if b.least.compare(&a.least) < 0 {
		a.least = b.least
	}
	if b.greatest.compare(&a.greatest) > 0 {
		a.greatest = b.greatest
	}
}

// compare looks at Strided last, so that the extremes show any other difference.
func (a *signed) compare(b *signed) int {
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Op, b.Op), cmp.Compare(a.Type, b.Type),
		cmp.Compare(a.Root, b.Root), cmp.Compare(a.Count, b.Count), cmp.Compare(bit(a.Device), bit(b.Device)),
		cmp.Compare(bit(a.Strided), bit(b.Strided)), cmp.Compare(a.rank, b.rank))
}

func bit(set bool) uint32 {
	if set {
		return 1
	}
	return 0
}
