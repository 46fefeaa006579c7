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
	group    *Group
	request  *Request // nil in a nested call
	call     transport.Call
	fences   [2]fence
	combine  Combine // of a custom Op
	parts    *Parts  // of a v form
	offload  int     // the index of the one that has the call, or gets it next
	task     transport.Task
	declined error // why the last one did
	refusal  error // the result of a call that has taken its turn and done no more
	err      error // held back until the peers have let go of the buffers
}

// Collective runs a collective whose arguments fit the rules of transport.Call.
func (g *Group) Collective(ctx context.Context, shape *transport.Shape, send, recv *Buffer, combine Combine) error {
	var fences [2]fence
	if err := g.admit(shape, send, recv, &fences); err != nil {
		return err
	}
	g.engine.mu.Lock()
	defer g.engine.mu.Unlock()
	return g.collect(ctx, g.newRun(shape).on(shape, &send.Buffer, &recv.Buffer, &fences).with(combine))
}

// Icollective starts a Collective. It returns an error only if a buffer is unusable.
func (g *Group) Icollective(shape *transport.Shape, send, recv *Buffer, combine Combine) (*Request, error) {
	var fences [2]fence
	if err := g.admit(shape, send, recv, &fences); err != nil {
		return nil, err
	}
	r := new(Request)
	g.engine.mu.Lock()
	defer g.engine.mu.Unlock()
	g.startRun(r, g.newRun(shape).on(shape, &send.Buffer, &recv.Buffer, &fences).with(combine))
	g.engine.leave()
	return r, nil
}

// admit sets the fences of a collective's buffers, or refuses it. It runs without the lock.
func (g *Group) admit(shape *transport.Shape, send, recv *Buffer, fences *[2]fence) (err error) {
	if !shape.Device {
		return nil
	}
	if fences[0], err = g.engine.gpu.admit(send); err == nil {
		fences[1], err = g.engine.gpu.admit(recv)
	}
	if err != nil {
		fences[0].release()
		g.Refuse(shape.Kind)
	}
	return err
}

// newRun returns a barrier, which compares signatures and no more, until it is put on buffers.
func (g *Group) newRun(signature *transport.Shape) *run {
	r := g.engine.spareRuns.get()
	r.group, r.call.Signature, r.call.Group = g, *signature, (*members)(g)
	return r
}

func (r *run) on(shape *transport.Shape, send, recv *transport.Buffer, fences *[2]fence) *run {
	r.call.Shape, r.call.Send, r.call.Recv, r.fences = *shape, *send, *recv, *fences
	if shape.Type.IsRecord() && !shape.Kind.Reduces() {
		r.call.Type, r.call.Count = transport.Uint8, shape.Bytes() // so that a transport may cut them anywhere
	}
	return r
}

func (r *run) with(combine Combine) *run {
	r.combine = combine
	return r
}

func (g *Group) collect(ctx context.Context, run *run) error {
	e := g.engine
	if ctx.Err() != nil && g.err == nil {
		g.revoke(contextError(ctx))
	}
	r := e.spareRequests.get()
	g.startRun(r, run)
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
		g.startRun(new(Request), g.newRun(&transport.Shape{Kind: kind, Count: transport.Refused}))
		for !g.runs.empty() && g.pollCollective() == transport.Moved {
			// Earlier refusals may be ahead of this one.
		}
		e.leave()
	}
}

func (g *Group) startRun(r *Request, run *run) {
	r.begin(g)
	run.request, r.run = r, run
	r.op.Collective, r.op.Kind = true, run.call.Signature.Kind
	if g.runs.empty() {
		g.engine.collecting.push(&g.collecting, g)
	}
	g.runs.push(&run.node, run)
	g.pollCollective() // before the links are polled, since the peers wait for this
}

// pollCollective advances the first of the queued collectives.
func (g *Group) pollCollective() transport.State {
	r := g.runs.first()
	state, err := r.Poll()
	if state != transport.Done {
		return state
	}
	if g.runs.remove(&r.node); g.runs.empty() {
		g.engine.collecting.remove(&g.collecting)
	}
	g.exposed, g.compared = false, false
	g.announce()
	r.fences[0].release()
	r.fences[1].release()
	if r.parts != nil {
		r.parts.release()
	}
	if err == nil {
		err = r.refusal
	}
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
		if m, ok := errors.AsType[*transport.MismatchError](err); ok && !errors.Is(err, errs.ErrRevoked) {
			if r.request == nil || unstrided(m.Called) != unstrided(m.PeerCalled) {
				return transport.Done, err
			}
			return r.restride()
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

func unstrided(s transport.Shape) transport.Shape {
	s.Strided = false
	return s
}

// restride starts again, as all ranks do when they differ only in who has a strided buffer.
func (r *run) restride() (transport.State, error) {
	r.call.Signature.Strided = true
	r.call.Strided = r.refusal == nil
	r.task, r.offload = nil, 0
	return transport.Moved, nil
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
		r.group.compared = r.group.compared || r.call.Group == transport.Group((*members)(r.group))
		r.group.engine.offloads[r.offload].traffic.Collective += int64(r.call.Bytes())
	case errors.Is(err, transport.ErrDeclined):
		r.task, r.declined = nil, err
		r.offload++
		return transport.Moved, nil
	}
	return state, err
}

// start hands the call to the next offload that takes it.
func (r *run) start() (transport.State, error) {
	e := r.group.engine
	if err := r.group.err; err != nil {
		return transport.Done, err
	}
	insists := r.call.Device && e.gpu.Offload != ""
	for ; r.offload < len(e.offloads); r.offload++ {
		c := e.offloads[r.offload]
		if !r.suits(c) {
			continue
		}
		if r.call.Device {
			if insists && c.transport.Name() != e.gpu.Offload {
				continue
			}
			if ready, err := r.readyFor(c); !ready {
				return transport.Busy, err
			}
		}
		if r.task = c.offload.Start(&r.call); r.task != nil {
			return transport.Moved, nil
		}
	}
	if !insists {
		return transport.Done, fmt.Errorf("no transport runs %v", r.call.Shape)
	}
	if r.call.Strided && r.declined == nil {
		r.declined = errors.New("a rank's buffers are strided")
	}
	// The call still takes its turn: ranks that called something else must hear of it.
	r.refusal = errs.Invalidf("--gpu-collectives is %s, which cannot run %v: %v",
		e.gpu.Offload, r.call.Shape, cmp.Or(r.declined, transport.ErrDeclined))
	r.call, r.offload = transport.Call{Signature: r.call.Signature, Group: r.call.Group}, 0
	return r.start()
}

// suits reports whether c may be offered the call.
func (r *run) suits(c *carrier) bool {
	if r.parts != nil {
		_, schedules := c.offload.(*scheduler)
		return schedules
	}
	if t, ok := r.call.Group.(*team); ok && (c.follows || c.keeper != nil && t.machines > 1) {
		return false // a Follower has passed on the whole group, and the leaders change with the root
	}
	return c.packs || !r.call.Strided
}

// readyFor reports whether c may be given a call on device buffers yet.
func (r *run) readyFor(c *carrier) (bool, error) {
	for i := range r.fences {
		if !c.follows {
			if passed, err := r.fences[i].passed(); !passed {
				return false, err
			}
		}
		r.call.After[i] = r.fences[i].pending()
	}
	return true, nil
}
