package engine

import (
	"cmp"
	"errors"

	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/errs"
	"github.com/gorun-hpc/gorun/internal/schedule"
	"github.com/gorun-hpc/gorun/transport"
)

// cargoBytes is the most data that travels with a comparison.
const cargoBytes = 8 << 10

// A comparison is the scheduler's barrier. It reduces the ranks' signatures to the
// least and the greatest, which are the same only if all are. Who sends to whom does
// not depend on the signatures, so ranks that disagree still meet.
//
// A small collective travels with it as cargo, and so pays nothing for being checked.
// The cargo is reduced for as long as the signatures agree, and is delivered only if all do.
type comparison struct {
	scheduler *scheduler
	call      *transport.Call
	levels    *hierarchy // nil if all ranks take part alike
	cargo     reduction
	size      int // of the cargo

	nested run
	task   transport.Task
	then   func(*comparison, error) (transport.State, error)

	message []byte  // the extremes, and then the cargo
	merge   Combine // c.mergeMessages, made once
}

type extremes struct{ least, greatest signed }

type signed struct {
	transport.Shape
	rank int
}

var extremesBytes = len(elem.Bytes(make([]extremes, 1)))

func extremesIn(message []byte) *extremes { return &elem.View[extremes](message)[0] }

// cargoOf returns how many bytes c would take as cargo, and reports whether it can go so.
// Copies go as an Or into zeros.
func cargoOf(c *transport.Call, order schedule.Order, h *hierarchy) (size int, fits bool) {
	switch c.Kind {
	case transport.Barrier, transport.Broadcast:
		size, fits = c.Bytes(), true
	case transport.Reduce, transport.Allreduce:
		size, fits = c.Bytes(), order <= schedule.Associative && (h == nil || h.regroups(order))
	case transport.Gather, transport.Allgather:
		size, fits = c.Bytes()*c.Group.Size(), true
	}
	return size, fits && size <= cargoBytes && !c.Device
}

func (s *scheduler) startComparison(call *transport.Call, h *hierarchy, size int, combine Combine) *comparison {
	c := s.spareComparisons.get()
	if c.message == nil {
		c.message, c.merge = elem.Bytes(make([]uint64, (extremesBytes+cargoBytes)/8)), c.mergeMessages
	}
	c.scheduler, c.call, c.levels, c.size = s, call, h, size
	mine := signed{call.Signature, call.Group.Rank()}
	*extremesIn(c.message) = extremes{mine, mine}

	cargo, at := c.message[extremesBytes:][:size], 0
	if c.cargo = (reduction{call.Type, call.Op, combine}); !call.Kind.Reduces() {
		c.cargo = reduction{elem: elem.TypeUint8, op: elem.Or}
		clear(cargo)
	}
	if call.Kind.Gathers() {
		at = call.Group.Rank() * call.Bytes()
	}
	copy(cargo[at:], call.Send.Host())

	if h == nil {
		c.reduceAcross(call.Group, (*comparison).deliver)
		return c
	}
	local := transport.Call{Signature: call.Signature}
	if size > 0 {
		local.Shape = transport.Shape{Kind: transport.Reduce, Type: c.cargo.elem, Op: c.cargo.op, Count: c.cargo.elem.Count(size)}
		local.Send, local.Recv = transport.HostBuffer(cargo), transport.HostBuffer(cargo)
	}
	c.runWithin(local, (*comparison).gathered)
	return c
}

// Poll implements transport.Task.
func (c *comparison) Poll() (transport.State, error) {
	state, err := c.task.Poll()
	if state != transport.Done {
		return state, nil
	}
	if state, err = c.then(c, err); state == transport.Done {
		c.scheduler.spareComparisons.put(c)
		*c = comparison{message: c.message, merge: c.merge}
	}
	return state, err
}

func (c *comparison) runWithin(call transport.Call, then func(*comparison, error) (transport.State, error)) {
	local := &c.levels.local
	call.Group = local
	c.nested = run{group: (*Group)(local.members), call: rootedAt(call, 0, local.rank)}
	c.task, c.then = &c.nested, then
}

func (c *comparison) reduceAcross(g transport.Group, then func(*comparison, error) (transport.State, error)) {
	x, message := c.scheduler.newExecution(g, transport.Allreduce, 0), transport.HostBuffer(c.message)
	x.onBlocks(message, message)
	x.problem.Count, x.problem.Width, x.problem.Order = 1, message.Len(), schedule.Associative
	x.reduction, x.used = reduction{op: elem.Associative, combine: c.merge}, extremesBytes+c.size
	c.task, c.then = x, then
}

// gathered follows the reduction within the machine. If its ranks disagree, the other
// machines still have to hear of that.
func (c *comparison) gathered(err error) (transport.State, error) {
	if m, ok := errors.AsType[*transport.MismatchError](err); ok && !errors.Is(err, errs.ErrRevoked) {
		ranks := c.levels.local.ranks
		one, other := signed{m.Called, ranks[m.Rank]}, signed{m.PeerCalled, ranks[m.Peer]}
		found := extremesIn(c.message)
		*found, c.size = extremes{one, one}, 0
		found.widen(&extremes{other, other})
	} else if err != nil {
		return transport.Done, err
	}
	if !c.levels.leaders.leads() {
		return c.spread(nil)
	}
	c.reduceAcross(&c.levels.leaders, (*comparison).spread)
	return transport.Moved, nil
}

// spread has the leader tell its machine the result, under a signature that all share.
func (c *comparison) spread(err error) (transport.State, error) {
	if err != nil {
		return transport.Done, err
	}
	message := transport.HostBuffer(c.message[:extremesBytes+c.size])
	shape := transport.Shape{Kind: transport.Broadcast, Type: elem.TypeUint8, Count: message.Len()}
	c.runWithin(transport.Call{Shape: shape, Signature: shape, Send: message, Recv: message}, (*comparison).deliver)
	return transport.Moved, nil
}

func (c *comparison) deliver(err error) (transport.State, error) {
	found := extremesIn(c.message)
	switch {
	case err != nil:
	case found.agree():
		copy(c.call.Recv.Host(), c.message[extremesBytes:][:c.size])
	default:
		err = transport.Compare(c.call.Group, func(rank int) transport.Shape {
			switch rank {
			case found.least.rank:
				return found.least.Shape
			case found.greatest.rank:
				return found.greatest.Shape
			default:
				return c.call.Signature
			}
		})
	}
	return transport.Done, err
}

func (c *comparison) mergeMessages(acc, in []byte) {
	found := extremesIn(acc)
	if found.widen(extremesIn(in)); found.agree() && c.size > 0 {
		c.cargo.accumulate(acc[extremesBytes:], in[extremesBytes:])
	}
}

func (e *extremes) agree() bool { return e.least.Shape == e.greatest.Shape }

func (e *extremes) widen(by *extremes) {
	if by.least.compare(&e.least) < 0 {
		e.least = by.least
	}
	if by.greatest.compare(&e.greatest) > 0 {
		e.greatest = by.greatest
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
