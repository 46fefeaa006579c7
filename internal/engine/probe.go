package engine

import (
	"context"
	"fmt"

	"github.com/gorun-hpc/gorun/internal/errs"
	"github.com/gorun-hpc/gorun/transport"
)

// Probe waits for a message that a Recv would take, and leaves it there.
func (g *Group) Probe(ctx context.Context, source, tag int) (Status, error) {
	return g.awaitMessage(ctx, nil, source, tag)
}

// Iprobe is a Probe that reports false rather than wait.
func (g *Group) Iprobe(source, tag int) (status Status, found bool, err error) {
	err = g.pollMessage(pattern{source, tag}, func(m *message) { status, found = m.status(), true })
	return status, found, err
}

// A Claim is a message that has been taken out of matching, for one receive.
//
// Its sender may still withdraw it. Otherwise a Cancel or a Close there would have
// to wait for as long as this rank's program sits on the claim.
type Claim struct {
	group   *Group
	pattern pattern  // the message's own source and tag
	message *message // nil once it has been given to a receive
}

// Claim takes the message that a Recv in its place would.
func (g *Group) Claim(ctx context.Context, source, tag int) (*Claim, Status, error) {
	c := &Claim{group: g}
	status, err := g.awaitMessage(ctx, c, source, tag)
	if err != nil {
		return nil, Status{}, err
	}
	return c, status, nil
}

// Iclaim is a Claim that returns nil rather than wait.
func (g *Group) Iclaim(source, tag int) (c *Claim, status Status, err error) {
	err = g.pollMessage(pattern{source, tag}, func(m *message) {
		c, status = &Claim{group: g}, m.status()
		g.unexpected.remove(m)
		c.hold(m)
	})
	return c, status, err
}

func (c *Claim) hold(m *message) {
	c.message, c.pattern, m.claimed = m, pattern{m.source, m.tag}, true
}

// awaitMessage is a Claim, or if c is nil a Probe. It takes the lock.
func (g *Group) awaitMessage(ctx context.Context, c *Claim, source, tag int) (Status, error) {
	if ctx.Err() != nil {
		return Status{}, contextError(ctx)
	}
	e := g.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	r := e.spareRequests.get()
	r.begin(g)
	r.op.Rank, r.op.Tag, r.claim, r.probes = source, tag, c, c == nil
	g.receive(r)
	return e.settle(ctx, r)
}

// report ends a probe or a claim. The message of a claim is in no queue.
func (r *Request) report(m *message) {
	if r.claim != nil {
		r.claim.hold(m)
	}
	r.status = m.status()
	r.finish(nil)
}

// pollMessage calls found, under the lock, if a message fits p. It takes the lock.
func (g *Group) pollMessage(p pattern, found func(*message)) (err error) {
	g.engine.glance(func(state transport.State) bool {
		switch m := g.unexpected.find(p); {
		case g.err != nil:
			err = g.err
		case m != nil:
			found(m)
		case p.source != AnySource && g.members[p.source].gone:
			err = g.lost(p.source)
		case p.source == AnySource && state != transport.Moved && g.longDeserted():
			err = errDeserted
		default:
			g.expect(p.source)
			return false
		}
		return true
	})
	return err
}

// Recv receives the message. If b is unusable or ctx has ended, it stays claimed.
func (c *Claim) Recv(ctx context.Context, b *Buffer) (Status, error) {
	if ctx.Err() != nil {
		return Status{}, contextError(ctx)
	}
	e := c.group.engine
	ready, err := e.gpu.admit(b)
	if err != nil {
		return Status{}, err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	r := e.spareRequests.get()
	c.startRecv(r, b, ready)
	return e.settle(ctx, r)
}

// Irecv starts a Recv. It returns an error only if b is unusable.
func (c *Claim) Irecv(b *Buffer) (*Request, error) {
	e := c.group.engine
	ready, err := e.gpu.admit(b)
	if err != nil {
		return nil, err
	}
	r := new(Request)
	e.mu.Lock()
	defer e.mu.Unlock()
	c.startRecv(r, b, ready)
	e.leave()
	return r, nil
}

func (c *Claim) startRecv(r *Request, b *Buffer, ready fence) {
	g, m := c.group, c.message
	c.message = nil
	r.begin(g)
	r.buffer, r.fence, r.op.Receives, r.op.Rank, r.op.Tag = *b, ready, true, c.pattern.source, c.pattern.tag
	switch {
	case m == nil:
		r.finish(errs.Invalidf("the message has already been received"))
	case g.err != nil:
		r.finish(g.err)
	case m.withdrawn && g.members[m.source].gone:
		r.finish(g.lost(m.source))
	case m.withdrawn:
		r.finish(fmt.Errorf("%w: %s has withdrawn the message", errs.ErrPeerFailed, g.name(m.source)))
	default:
		r.take(m)
	}
}
