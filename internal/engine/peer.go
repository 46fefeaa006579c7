package engine

import (
	"slices"

	"github.com/gorun-hpc/gorun/transport"
)

// peer is what the engine keeps about one rank, this one included.
type peer struct {
	link       *link
	outbox     queue[outgoing]
	packing    packing
	left, died bool  // a death may be heard of before the link reports it
	met        bool  // a frame has come from it
	addressed  bool  // a message has gone to it, and not only words and the vigil's frames
	why        error // what its link saw when it left, if there is more to say

	turns int             // transfers from it that have one
	line  queue[transfer] // those that wait for one
}

// outgoing is a frame that waits for room in a link.
type outgoing struct {
	node[outgoing]
	frame   frame
	payload []byte
	request *Request // the send that an eager frame or an offer belongs to
}

// trySend sends a frame if nothing is ahead of it and the link has room.
func (e *Engine) trySend(to int, f frame, payload []byte) bool {
	p := &e.peers[to]
	return p.outbox.empty() && p.send(to, f, payload)
}

func (p *peer) send(to int, f frame, payload []byte) bool {
	if !p.link.Send(to, transport.Header(f), payload) {
		return false
	}
	if f.kind().urgent() {
		p.link.Nudge(to)
	}
	return true
}

// post sends a frame now or as soon as there is room, keeping payload until then.
func (e *Engine) post(to int, f frame, payload []byte, r *Request) {
	if !e.peers[to].left && !e.trySend(to, f, payload) {
		e.enqueue(to, f, payload, r)
	}
}

func (e *Engine) enqueue(to int, f frame, payload []byte, r *Request) {
	if !slices.Contains(e.backlog, to) {
		e.backlog = append(e.backlog, to)
	}
	o := &outgoing{frame: f, payload: payload, request: r}
	e.peers[to].outbox.push(&o.node, o)
	if r != nil {
		r.unsent = o
	}
}

// flushBacklog sends what now fits, and reports whether anything did.
func (e *Engine) flushBacklog() (moved bool) {
	e.backlog = slices.DeleteFunc(e.backlog, func(to int) bool {
		p := &e.peers[to]
		for o := p.outbox.first(); o != nil && p.send(to, o.frame, o.payload); o = p.outbox.first() {
			moved = true
			p.outbox.remove(&o.node)
			if o.request != nil {
				o.request.unsent = nil
			}
			if o.frame.kind() == frameEager {
				p.link.carrier.traffic.Sent += int64(len(o.payload))
				o.request.finish(nil)
			}
		}
		return p.outbox.empty()
	})
	return moved
}

// Left implements transport.Receiver.
func (l *link) Left(from int, died bool, why error) {
	e := l.carrier.engine
	p := &e.peers[from]
	if p.link != l {
		return // its last frames may still be in the link that serves it
	}
	// A rank that has closed may have taken its address along, as a pod does. If it was only
	// asked after, nothing is lost with it, and whether it died is for its watcher to say.
	died = died && (why == nil || p.met || p.addressed)
	p.left, p.why = true, why
	p.died = p.died || died || from == e.ward.peer && e.suspects(e.ward)
	// The listeners come first: a program may free a buffer as soon as its request has failed.
	for _, c := range e.carriers {
		if c.listener != nil {
			c.listener.PeerLeft(from)
		}
	}
	for _, g := range e.groups {
		if rank, ok := g.rankOf(from); ok {
			g.part(rank)
		}
	}
	p.outbox = queue[outgoing]{}
	if p.died {
		e.mourn(from)
	}
	e.replaceWard(from)
}
