package engine

import (
	"context"
	"fmt"

	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/errs"
)

// Recv returns once a message is in b. source and tag are in range, or wildcards.
func (g *Group) Recv(ctx context.Context, b *Buffer, source, tag int) (Status, error) {
	if ctx.Err() != nil {
		return Status{}, contextError(ctx)
	}
	e := g.engine
	ready, err := e.gpu.admit(b)
	if err != nil {
		return Status{}, err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	r := e.spareRequests.get()
	g.startRecv(r, b, ready, source, tag)
	return e.settle(ctx, r)
}

// Irecv starts a Recv. It returns an error only if b is unusable.
func (g *Group) Irecv(b *Buffer, source, tag int) (*Request, error) {
	e := g.engine
	ready, err := e.gpu.admit(b)
	if err != nil {
		return nil, err
	}
	r := new(Request)
	e.mu.Lock()
	defer e.mu.Unlock()
	g.startRecv(r, b, ready, source, tag)
	e.leave()
	return r, nil
}

// An envelope is what matching knows of a message.
type envelope struct {
	source, tag, size int
	elem              elem.Type
}

// A message has arrived before its receive.
type message struct {
	node[message]
	envelope
	payload []byte    // of an eager message
	offer   *transfer // of any other
}

func (r *Request) matches(m envelope) bool {
	return (r.op.Rank == m.source || r.op.Rank == AnySource) && (r.op.Tag == m.tag || r.op.Tag == AnyTag && m.tag != privateTag)
}

func (g *Group) startRecv(r *Request, b *Buffer, ready fence, source, tag int) {
	r.begin(g)
	r.buffer, r.fence, r.op.Receives, r.op.Rank, r.op.Tag = *b, ready, true, source, tag
	if g.err != nil {
		r.finish(g.err)
		return
	}
	for m := range g.unexpected.all() {
		if r.matches(m.envelope) {
			r.deliver(m.envelope, m.payload, m.offer)
			g.forget(m)
			return
		}
	}
	if source != AnySource && g.members[source].gone {
		r.finish(g.lost(source))
		return
	}
	g.posted.push(&r.node, r)
}

// arrive matches an eager frame or an offer with the oldest receive that fits.
func (g *Group) arrive(arrival envelope, payload []byte, offer *transfer) {
	for r := range g.posted.all() {
		if r.matches(arrival) {
			g.posted.remove(&r.node)
			r.deliver(arrival, payload, offer)
			return
		}
	}
	m := g.engine.spareMessages.get()
	m.envelope, m.payload, m.offer = arrival, append(m.payload[:0], payload...), offer
	g.unexpected.push(&m.node, m)
	if offer != nil {
		offer.unmatched = m
	}
}

func (g *Group) forget(m *message) {
	g.unexpected.remove(&m.node)
	m.offer = nil
	g.engine.spareMessages.put(m)
}

// deliver gives r the message that it matched.
func (r *Request) deliver(m envelope, payload []byte, offer *transfer) {
	g := r.group
	r.status = Status{Source: m.source, Tag: m.tag, Count: m.elem.Count(m.size), Bytes: m.size}
	err := r.buffer.holds(m)
	switch {
	case offer != nil:
		offer.match(r, err)
	case err != nil:
		r.finish(err)
	case r.buffer.OnDevice() && m.size > 0:
		g.stageEager(r, m.source, payload)
	default:
		if r.buffer.Strided() {
			unpack(r.buffer.Buffer, payload)
		} else {
			copy(r.buffer.Host(), payload)
		}
		g.engine.peers[g.members[m.source].peer].link.carrier.traffic.Received += int64(m.size)
		r.finish(nil)
	}
}

// holds returns an error unless m may be written to b.
func (b *Buffer) holds(m envelope) error {
	typed := m.size > 0 && m.elem != elem.TypeUint8 && b.Type != elem.TypeUint8 && b.Type != elem.None
	if typed && m.elem != b.Type {
		return fmt.Errorf("%w: rank %d sent %v with tag %d, and the buffer holds %v",
			errs.ErrMismatch, m.source, m.elem, m.tag, b.Type)
	}
	if m.size > b.Len() {
		return fmt.Errorf("%w: rank %d sent %d %v with tag %d, and the buffer holds %d %v",
			errs.ErrTruncated, m.source, m.elem.Count(m.size), m.elem, m.tag, b.Type.Count(b.Len()), b.Type)
	}
	return nil
}
