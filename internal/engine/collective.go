package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/gorun-hpc/gorun/internal/errs"
	"github.com/gorun-hpc/gorun/transport"
)

// A run is a collective on its way through the offloads. It is a transport.Task.
type run struct {
	node[run]
	group   *Group
	request *Request // nil in a nested call
	call    transport.Call
	fences  [2]fence
	offload int // the index of the one that has the call, or gets it next
	task    transport.Task
	err     error // held back until the peers have let go of the buffers
}

// Collective runs a collective whose arguments fit the rules of transport.Call.
func (g *Group) Collective(ctx context.Context, shape transport.Shape, send, recv *Buffer) error {
	e := g.engine
	var fences [2]fence
	if shape.Device {
		var sendErr, recvErr error
		fences[0], sendErr = e.gpu.admit(send)
		fences[1], recvErr = e.gpu.admit(recv)
		if sendErr != nil || recvErr != nil {
			fences[0].release()
			fences[1].release()
			g.Refuse(shape.Kind)
			return cmp.Or(sendErr, recvErr)
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if ctx.Err() != nil && g.err == nil {
		g.revoke(contextError(ctx))
	}
	r := e.spareRequests.get()
	run := g.enqueueRun(r, shape)
	run.call.Shape, run.call.Send, run.call.Recv, run.fences = shape, send.Buffer, recv.Buffer, fences
	g.pollCollective() // before the links are polled, since the peers wait for this
	_, err := e.settle(ctx, r)
	return err
}

// Refuse takes the turn of a collective whose arguments were invalid, so that
// ranks with valid ones get an error and do not wait. It does not wait either.
func (g *Group) Refuse(kind transport.Kind) {
	e := g.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	if g.err == nil {
		g.enqueueRun(new(Request), transport.Shape{Kind: kind, Count: transport.Refused})
		for g.pollCollective() == transport.Moved && !g.runs.empty() {
			// Earlier refusals may be ahead of this one.
		}
		e.leave()
	}
}

// enqueueRun queues a call with the given signature. It is a barrier, which
// compares signatures and no more, until it is given a Shape.
func (g *Group) enqueueRun(r *Request, signature transport.Shape) *run {
	run := g.engine.spareRuns.get()
	run.group, run.request, r.run = g, r, run
	run.call.Signature, run.call.Group = signature, (*members)(g)
	r.begin(g)
	g.runs.push(&run.node, run)
	return run
}

// pollCollective advances the first of the queued collectives.
func (g *Group) pollCollective() transport.State {
	r := g.runs.first()
	state, err := r.Poll()
	if state != transport.Done {
		return state
	}
	g.runs.remove(&r.node)
	g.exposed = false
	g.announce()
	r.fences[0].release()
	r.fences[1].release()
	r.request.finish(err)
	*r = run{}
	g.engine.spareRuns.put(r)
	return transport.Moved
}

// Poll implements transport.Task.
func (r *run) Poll() (transport.State, error) {
	g := r.group
	if r.err == nil {
		state, err := r.step()
		if err == nil {
			return state, nil
		}
		// All ranks find a mismatch in the same round, so they stay in step. One
		// inside a revocation is only the cause of somebody's context.
		if _, mismatch := errors.AsType[*transport.MismatchError](err); mismatch && !errors.Is(err, errs.ErrRevoked) {
			return transport.Done, err
		}
		if g.err == nil {
			g.revoke(err)
		}
		r.err = g.err
	}
	g.announce()
	if g.exposed && !g.quiet() {
		return transport.Waiting, nil
	}
	return transport.Done, r.err
}

func (r *run) step() (transport.State, error) {
	if r.task == nil {
		if state, err := r.start(); r.task == nil {
			return state, err
		}
	}
	state, err := r.task.Poll()
	switch {
	case state != transport.Done:
	case err == nil:
		r.group.engine.offloads[r.offload].traffic.Collective += int64(r.call.Bytes())
	case errors.Is(err, transport.ErrDeclined):
		r.task = nil
		r.offload++
		return transport.Moved, nil
	}
	return state, err
}

// start hands the call to the next offload that takes it, once the buffers are ready.
func (r *run) start() (transport.State, error) {
	if err := r.group.err; err != nil {
		return transport.Done, err
	}
	for i := range r.fences {
		if passed, err := r.fences[i].passed(); !passed {
			return transport.Busy, err
		}
	}
	for offloads := r.group.engine.offloads; r.offload < len(offloads); r.offload++ {
		if r.task = offloads[r.offload].offload.Start(&r.call); r.task != nil {
			return transport.Moved, nil
		}
	}
	return transport.Done, fmt.Errorf("no transport runs %v", r.call.Shape)
}

// members is a Group as its offloads see it: a transport.Group.
type members Group

func (m *members) Rank() int { return (*Group)(m).Rank() }

func (m *members) Size() int { return (*Group)(m).Size() }

func (m *members) Nest(c transport.Call) transport.Task {
	c.Group = m
	return &run{group: (*Group)(m), call: c}
}

func (m *members) Peer(rank int) int { return rank }

func (m *members) ID() int { return 0 }

func (m *members) Gone() []int { return nil }

func (m *members) Err() error { return m.err }

func (m *members) Expose() { m.exposed = true }

func (m *members) Lost(peer int) error { return m.engine.lost(peer) }
