package engine

import (
	"context"
	"slices"

	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/schedule"
	"github.com/gorun-hpc/gorun/transport"
)

// Parts is one rank's part in a v form. A side has a part for each rank where the
// program passes a slice, and else one, or none if this rank ignores it. Those
// that are not empty hold one type in one kind of memory.
type Parts struct {
	Kind       transport.Kind
	Root       int
	Send, Recv []Buffer
	InPlace    bool

	fences []fence // that are not known to have passed
}

// Uneven runs a v form.
func (g *Group) Uneven(ctx context.Context, p *Parts) error {
	if err := g.admitParts(p); err != nil {
		return err
	}
	g.engine.mu.Lock()
	defer g.engine.mu.Unlock()
	return g.collect(ctx, g.newUnevenRun(p))
}

// Iuneven starts an Uneven. It returns an error only if a buffer is unusable.
func (g *Group) Iuneven(p *Parts) (*Request, error) {
	if err := g.admitParts(p); err != nil {
		return nil, err
	}
	r := new(Request)
	g.engine.mu.Lock()
	defer g.engine.mu.Unlock()
	g.startRun(r, g.newUnevenRun(p))
	g.engine.leave()
	return r, nil
}

// admitParts is admit for a v form.
func (g *Group) admitParts(p *Parts) error {
	for _, side := range [...][]Buffer{p.Send, p.Recv} {
		for i := range side {
			f, err := g.engine.gpu.admit(&side[i])
			if err != nil {
				p.release()
				g.Refuse(p.Kind)
				return err
			}
			if !f.clear() {
				p.fences = append(p.fences, f)
			}
		}
	}
	return nil
}

func (p *Parts) release() {
	for i := range p.fences {
		p.fences[i].release()
	}
}

func (g *Group) newUnevenRun(p *Parts) *run {
	r := g.newRun(&transport.Shape{Kind: p.Kind, Root: int32(p.Root)})
	r.parts = p
	return r
}

// An uneven is the transport.Task of a v form. No rank knows all of its lengths, so
// it starts with an audit, which shows whether they fit and how to move the parts.
type uneven struct {
	*Parts
	scheduler *scheduler
	group     *Group
	run       *run
	audit     audit

	task transport.Task // a step of the work
	then func()         // sets the next, if there is one
}

func (s *scheduler) startUneven(r *run) *uneven {
	u := &uneven{Parts: r.parts, scheduler: s, group: r.group, run: r}
	u.audit = u.ownAudit()
	b := elem.Bytes(u.audit[:])
	u.nest(transport.Shape{Kind: transport.Allreduce, Type: elem.TypeUint32, Op: elem.Sum, Count: len(u.audit)}, b, b, u.audited)
	return u
}

func (u *uneven) nest(shape transport.Shape, send, recv []byte, then func()) {
	u.task, u.then = (*members)(u.group).Nest(transport.Call{
		Shape: shape, Signature: u.run.call.Signature, Send: transport.HostBuffer(send), Recv: transport.HostBuffer(recv),
	}), then
}

// Poll implements transport.Task.
func (u *uneven) Poll() (transport.State, error) {
	state, err := u.task.Poll()
	if state != transport.Done || err != nil || u.then == nil {
		return state, err
	}
	then := u.then
	u.task, u.then = transport.Ended(nil), nil
	then()
	return transport.Moved, nil
}

func (u *uneven) audited() {
	switch width, padded := u.audit.padding(); {
	case !u.audit.balances():
		u.investigate()
	case padded:
		u.pad(width)
	default:
		u.task, u.then = (*readiness)(u), u.deliver
	}
}

var evenKinds = [...]transport.Kind{
	transport.Scatterv: transport.Scatter, transport.Gatherv: transport.Gather,
	transport.Allgatherv: transport.Allgather, transport.Alltoallv: transport.Alltoall,
}

// pad moves many small parts as the equal blocks of a regular collective, in logarithmic steps.
func (u *uneven) pad(width int) {
	send, recv := make([]byte, len(u.Send)*width), make([]byte, len(u.Recv)*width)
	for i, b := range u.Send {
		copy(send[i*width:], b.Host())
	}
	u.nest(transport.Shape{Kind: evenKinds[u.Kind], Type: elem.TypeUint8, Root: int32(u.Root), Count: width}, send, recv, func() {
		for i, b := range u.Recv {
			copy(b.Host(), recv[i*width:])
		}
	})
}

// deliver moves the parts as messages.
func (u *uneven) deliver() {
	x := u.scheduler.newExecution((*members)(u.group), u.Kind, u.Root)
	x.problem.InPlace, x.problem.Swaps = u.InPlace, u.audit[swappers] > 0
	for _, b := range u.Send {
		x.spaces[schedule.Send], x.problem.Sends = append(x.spaces[schedule.Send], b.Buffer), append(x.problem.Sends, b.Len())
	}
	for _, b := range u.Recv {
		x.spaces[schedule.Recv], x.problem.Recvs = append(x.spaces[schedule.Recv], b.Buffer), append(x.problem.Recvs, b.Len())
	}
	u.task = x
}

// readiness is the transport.Task that waits for the work on the parts' streams.
type readiness uneven

func (r *readiness) Poll() (transport.State, error) {
	for len(r.fences) > 0 {
		if err := r.group.err; err != nil {
			return transport.Done, err
		}
		if passed, err := r.fences[0].passed(); err != nil {
			return transport.Done, err
		} else if !passed {
			return transport.Busy, nil
		}
		r.fences = slices.Delete(r.fences, 0, 1)
	}
	return transport.Done, nil
}
