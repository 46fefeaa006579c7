package engine

import (
	"context"

	"github.com/gorun-hpc/gorun/transport"
)

// Send returns once b may be reused. dest is a rank of g and tag is in range.
func (g *Group) Send(ctx context.Context, b *Buffer, dest, tag int) error {
	if ctx.Err() != nil {
		return contextError(ctx)
	}
	e := g.engine
	ready, err := e.gpu.admit(b)
	if err != nil {
		return err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if !g.sendAtOnce(b, dest, tag) {
		r := e.spareRequests.get()
		g.startSend(r, b, ready, dest, tag)
		_, err = e.settle(ctx, r)
	}
	return err
}

// Isend starts a Send. It returns an error only if b is unusable.
func (g *Group) Isend(b *Buffer, dest, tag int) (*Request, error) {
	e := g.engine
	ready, err := e.gpu.admit(b)
	if err != nil {
		return nil, err
	}
	r := sent
	e.mu.Lock()
	defer e.mu.Unlock()
	if !g.sendAtOnce(b, dest, tag) {
		r = new(Request)
		g.startSend(r, b, ready, dest, tag)
		e.leave()
	}
	return r, nil
}

// Ssend is a Send that returns only once it has been matched.
func (g *Group) Ssend(ctx context.Context, b *Buffer, dest, tag int) error {
	if ctx.Err() != nil {
		return contextError(ctx)
	}
	e := g.engine
	ready, err := e.gpu.admit(b)
	if err != nil {
		return err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	r := e.spareRequests.get()
	r.op.Synchronous = true
	g.startSend(r, b, ready, dest, tag)
	_, err = e.settle(ctx, r)
	return err
}

// Issend starts an Ssend. It returns an error only if b is unusable.
func (g *Group) Issend(b *Buffer, dest, tag int) (*Request, error) {
	e := g.engine
	ready, err := e.gpu.admit(b)
	if err != nil {
		return nil, err
	}
	r := &Request{op: Operation{Synchronous: true}}
	e.mu.Lock()
	defer e.mu.Unlock()
	g.startSend(r, b, ready, dest, tag)
	e.leave()
	return r, nil
}

func (p *peer) takesEagerly(b *Buffer) bool {
	return b.Len() <= p.link.limits.Eager && !b.OnDevice()
}

func eagerFrame(to *member, b *Buffer, tag int) frame {
	return newFrame(frameEager, noCarrier, 0).about(to.id).announcing(b, tag)
}

// sendAtOnce is the path of nearly every small message: it needs no Request.
func (g *Group) sendAtOnce(b *Buffer, dest, tag int) bool {
	to := &g.members[dest]
	p := &g.engine.peers[to.peer]
	if g.err != nil || to.gone || !p.takesEagerly(b) || !p.outbox.empty() {
		return false
	}
	payload := b.Host()
	if b.Strided() {
		payload = p.packing.pack(b.Buffer)
	}
	if !p.link.Send(to.peer, transport.Header(eagerFrame(to, b, tag)), payload) {
		return false
	}
	to.acquainted, p.addressed = true, true
	p.link.carrier.traffic.Sent += int64(b.Len())
	return true
}

func (g *Group) startSend(r *Request, b *Buffer, ready fence, dest, tag int) {
	r.begin(g)
	r.buffer, r.fence, r.op.Rank, r.op.Tag = *b, ready, dest, tag
	g.send(r)
}

func (g *Group) send(r *Request) {
	e, b, dest, tag := g.engine, &r.buffer, r.op.Rank, r.op.Tag
	g.members[dest].acquainted, e.peers[g.members[dest].peer].addressed = true, true
	switch to := &g.members[dest]; {
	case g.err != nil:
		r.finish(g.err)
	case to.gone:
		r.finish(g.lost(dest))
	case !e.peers[to.peer].takesEagerly(b):
		g.offer(r)
	case r.op.Synchronous:
		g.enclose(r, b.lastingPayload())
	default:
		e.enqueue(to.peer, eagerFrame(to, b, tag), b.lastingPayload(), r)
	}
}
