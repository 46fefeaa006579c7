package engine

import (
	"context"

	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/schedule"
	"github.com/gorun-hpc/gorun/transport"
)

// A scheduler is the Offload that runs collectives as messages, so it needs nothing
// but a Link. It takes any call on host buffers, and is the only one for the v forms
// and for custom Ops.
type scheduler struct {
	reproducible bool
	spares       spares[execution]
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
	m, ok := call.Group.(*members)
	if !ok || call.Device {
		return nil
	}
	g := (*Group)(m)
	switch outer := g.runs.first(); {
	case call == &outer.call && outer.parts != nil:
		return s.startUneven(outer)
	case call.Kind == transport.Barrier:
		return s.startComparison(g, &call.Signature)
	default:
		return s.startEven(g, call, outer.combine)
	}
}

func (s *scheduler) startEven(g *Group, call *transport.Call, combine Combine) *execution {
	x := s.newExecution(g, call.Kind, int(call.Root))
	x.onBlocks(call.Send, call.Recv)
	x.problem.Count, x.problem.Width = call.Bytes(), 1
	if call.Kind.Reduces() {
		x.problem.Count, x.problem.Width, x.problem.Order = call.Count, call.Type.Size(), s.order(call.Type, call.Op)
		x.reduction = reduction{elem: call.Type, op: call.Op, combine: combine}
	}
	if !g.compared {
		// Ranks that disagree on the call would disagree on its messages too.
		x.comparison = run{group: g, call: transport.Call{Signature: call.Signature, Group: call.Group}}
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
