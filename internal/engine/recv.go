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

// A message has arrived before its receive.
type message struct {
	node[message]
	cards *card[message]
	envelope
	payload []byte    // if it came whole
	offer   *transfer // if its sender waits

	claimed, withdrawn bool
}

func (g *Group) startRecv(r *Request, b *Buffer, ready fence, source, tag int) {
	r.begin(g)
	r.buffer, r.fence, r.op.Receives, r.op.Rank, r.op.Tag = *b, ready, true, source, tag
	g.receive(r)
}

// receive gives r the message that it asks for, or else has it wait or fail.
func (g *Group) receive(r *Request) {
	var m *message
	if !g.unexpected.list.empty() {
		m = g.unexpected.find(r.pattern())
	}
	switch source := r.op.Rank; {
	case g.err != nil:
		r.finish(g.err)
	case m == nil && source != AnySource && g.members[source].gone:
		r.finish(g.lost(source))
	case m == nil:
		g.expect(source)
		g.queueOf(r).add(r)
	case r.probes:
		r.report(m)
	case r.claim != nil:
		g.unexpected.remove(m)
		r.report(m)
	default:
		g.unexpected.remove(m)
		r.take(m)
	}
}

func (g *Group) queueOf(r *Request) *requestQueue {
	if r.probes {
		return &g.probes
	}
	return &g.posted
}

// arrive gives an eager frame or an offer to the oldest receive or claim that it fits.
// If there is none, it keeps it and tells the probes.
func (g *Group) arrive(arrival envelope, payload []byte, offer *transfer) {
	r := g.posted.take(arrival)
	if r != nil && r.claim == nil {
		r.deliver(arrival, payload, offer)
		return
	}
	m := g.engine.spareMessages.get()
	m.envelope, m.payload, m.offer = arrival, append(m.payload[:0], payload...), offer
	if offer != nil {
		offer.unmatched = m
	}
	if r != nil {
		r.report(m)
		return
	}
	g.unexpected.add(m)
	for r := g.probes.take(arrival); r != nil; r = g.probes.take(arrival) {
		r.report(m)
	}
}

// take delivers a message that is in no queue any more.
func (r *Request) take(m *message) {
	r.deliver(m.envelope, m.payload, m.offer)
	m.offer, m.claimed = nil, false
	r.group.engine.spareMessages.put(m)
}

// forget drops a message whose offer has ended.
func (g *Group) forget(m *message) {
	if m.offer = nil; m.claimed {
		m.withdrawn = true
		return
	}
	g.unexpected.remove(m)
	g.engine.spareMessages.put(m)
}

// deliver gives r the message that it matched.
func (r *Request) deliver(m envelope, payload []byte, offer *transfer) {
	g := r.group
	r.status = Status{Source: m.source, Tag: m.tag, Count: m.elem.Count(m.size), Bytes: m.size} // m.status is not inlined
	err := r.buffer.holds(m)
	if offer != nil && (err != nil || offer.enclosed) {
		offer.dismiss()
		offer = nil
	}
	switch {
	case offer != nil:
		offer.match(r)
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
	if m.tag > privateTag {
		return b.holdsExactly(m)
	}
	if b.clashes(m) {
		return fmt.Errorf("%w: rank %d sent %v with tag %d, and the buffer holds %v",
			errs.ErrMismatch, m.source, m.elem, m.tag, b.Type)
	}
	if m.size > b.Len() {
		return fmt.Errorf("%w: rank %d sent %d %v with tag %d, and the buffer holds %d %v",
			errs.ErrTruncated, m.source, m.elem.Count(m.size), m.elem, m.tag, b.Type.Count(b.Len()), b.Type)
	}
	return nil
}

// clashes reports whether m has a type that b may not receive.
func (b *Buffer) clashes(m envelope) bool {
	return m.elem != b.Type && m.size > 0 && m.elem != elem.TypeUint8 && b.Type != elem.TypeUint8 && b.Type != elem.None
}
