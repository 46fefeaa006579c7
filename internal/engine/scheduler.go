package engine

import (
	"context"

	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/schedule"
	"github.com/gorun-hpc/gorun/transport"
)

// A scheduler is the Offload that runs collectives as messages, so it needs nothing
// but a Link. It takes any call on host buffers, and is the only one for the v forms
// and for custom Ops. Where a group spans machines, it leaves the work within each to
// the other Offloads (twolevel.go).
type scheduler struct {
	reproducible     bool
	spares           spares[execution]
	spareComparisons spares[comparison]
}

// NewScheduler returns the factory of the scheduler, which works only within an Engine.
func NewScheduler(reproducible bool) transport.Factory {
	return func(context.Context, transport.Env) (transport.Transport, error) {
		return &scheduler{reproducible: reproducible}, nil
	}
}

func (s *scheduler) Name() string { return "schedule" }

func (s *scheduler) Close() error { return nil }

// Start implements transport.Offload.
func (s *scheduler) Start(call *transport.Call) transport.Task {
	g, part := groupOf(call.Group)
	if g == nil {
		return nil
	}
	outer, order := g.runs.first(), s.order(call.Type, call.Op)
	if call == &outer.call && outer.parts != nil {
		return s.startUneven(outer)
	}
	var h *hierarchy
	if part == nil {
		h = g.hierarchy()
		g.scheduled = g.scheduled || call.Kind == transport.Barrier
	}
	// Any other call may skip the nested Barrier only if that would come here too.
	if size, fits := cargoOf(call, order, h); fits && (call.Kind == transport.Barrier || g.scheduled && part == nil) {
		return s.startComparison(call, h, size, outer.combine)
	}
	if h != nil {
		if width := h.pieceOf(call, order); width > 0 {
			return newTwoLevel(g, call, width)
		}
	}
	if call.Device {
		return nil
	}
	return s.startEven(call, order, outer.combine)
}

func (s *scheduler) startEven(call *transport.Call, order schedule.Order, combine Combine) *execution {
	x := s.newExecution(call.Group, call.Kind, int(call.Root))
	x.onBlocks(call.Send, call.Recv)
	x.problem.Count, x.problem.Width = call.Bytes(), 1
	if call.Kind.Reduces() {
		x.problem.Count, x.problem.Width, x.problem.Order = call.Count, call.Type.Size(), order
		x.reduction = reduction{elem: call.Type, op: call.Op, combine: combine}
	}
	if !x.group.compared {
		// Ranks that disagree on the call would disagree on its messages too.
		x.comparison = run{group: x.group, call: transport.Call{Signature: call.Signature, Group: call.Group}}
	}
	return x
}

// order returns how much freedom a reduction leaves to its algorithm.
func (s *scheduler) order(t elem.Type, op elem.Op) schedule.Order {
	rounds := (op == elem.Sum || op == elem.Prod) && !t.IsInteger()
	switch {
	case op == elem.Avg, rounds && (t == elem.TypeFloat16 || t == elem.TypeBFloat16):
		return schedule.AtOnce // a partial result would be divided too soon, or rounded to 16 bits
	case s.reproducible && (rounds || op.IsCustom()):
		return schedule.LeftToRight
	case op == elem.Associative:
		return schedule.Associative
	default:
		return schedule.Commutative
	}
}
