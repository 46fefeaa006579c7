package engine

import (
	"errors"
	"slices"

	"github.com/gorun-hpc/gorun/transport"
)

// This file is the part of a transfer that frames carry.

// framesPerPoll keeps one long stream from holding up everything else.
const framesPerPoll = 16

var errNoStager = errors.New("no transport can stage device memory")

// stageEager starts moving a message that came whole into r's device buffer.
func (g *Group) stageEager(r *Request, source int, payload []byte) {
	t := g.newTransfer(source, 0, false, len(payload))
	t.request, r.transfer, t.eager = r, t, slices.Clone(payload)
	t.enter(opening)
}

// stagerOf returns the first Stager that may be given b, or nil.
func (e *Engine) stagerOf(b transport.Buffer) *carrier {
	for _, c := range e.stagers {
		if c.takes(b) {
			return c
		}
	}
	return nil
}

// openStream gets staging memory if this end needs it. The receiver has its
// memory before it accepts, so data never waits in a link for another transfer.
func (t *transfer) openStream() (transport.State, error) {
	t.phase, t.via = opening, noCarrier
	if b := t.matched(); b.OnDevice() {
		c := t.engine.stagerOf(b)
		if c == nil {
			return transport.Moved, errNoStager
		}
		var err error
		if t.id.sending {
			t.source, err = c.stager.Source(b)
		} else {
			t.sink, err = c.stager.Sink(b)
		}
		if t.source == nil && t.sink == nil {
			return transport.Waiting, err
		}
	}
	t.phase = streaming
	if !t.id.sending && t.eager == nil {
		t.tell(frameAccept, nil)
	}
	return transport.Moved, nil
}

func (t *transfer) pollStream() (transport.State, error) {
	if t.id.sending {
		return t.sendData()
	}
	if t.eager != nil && t.streamed == 0 && !t.hearData(t.eager) {
		return transport.Busy, nil
	}
	if t.sink == nil {
		return transport.Waiting, nil
	}
	if filled, err := t.sink.Filled(); !filled {
		return transport.Busy, err
	}
	t.endStream()
	return transport.Moved, nil
}

func (t *transfer) sendData() (transport.State, error) {
	e := t.engine
	p := &e.peers[t.id.peer]
	limit := p.link.limits.Payload
	if t.source == nil && t.matched().Strided() && p.packing.heldAgainst(t) {
		return transport.Waiting, nil // as its holder does, for room in the link
	}
	state := transport.Waiting
	for range framesPerPoll {
		next, err := t.unsent(p, limit)
		if len(next) == 0 {
			return max(state, transport.Busy), err
		}
		next = next[:min(len(next), limit)]
		if !e.trySend(t.id.peer, newFrame(frameData, noCarrier, t.id.serial), next) {
			break
		}
		state = transport.Moved
		p.packing.release(t)
		if t.source != nil {
			t.source.Discard(len(next))
		}
		if t.streamed += len(next); t.streamed == t.size {
			t.endStream()
			break
		}
	}
	return state, nil
}

// unsent returns the next bytes of the message that are in host memory.
func (t *transfer) unsent(p *peer, limit int) ([]byte, error) {
	if t.source != nil {
		return t.source.Peek()
	}
	next := t.request.buffer.Sub(t.streamed, min(t.streamed+limit, t.size))
	if next.Strided() {
		return p.packing.hold(t, next), nil
	}
	return next.Host(), nil
}

// hearData stores the next bytes, or reports false if the GPU is behind.
func (t *transfer) hearData(p []byte) bool {
	if t.sink == nil {
		unpack(t.request.buffer.Sub(t.streamed, t.size), p)
		if t.streamed += len(p); t.streamed == t.size {
			t.endStream()
		}
		return true
	}
	taken, err := t.sink.Put(p)
	if err != nil {
		t.fail(err)
		return true
	}
	if taken {
		t.streamed += len(p)
	}
	return taken
}

func (t *transfer) endStream() {
	t.count(t.engine.peers[t.id.peer].link.carrier)
	if b := t.matched(); b.OnDevice() {
		t.count(t.engine.stagerOf(b))
	}
	t.end(nil)
}

func (t *transfer) closeStream() (err error) {
	t.engine.peers[t.id.peer].packing.release(t)
	if t.source != nil {
		err = t.source.Close()
	}
	if t.sink != nil {
		err = t.sink.Close()
	}
	t.source, t.sink = nil, nil
	return err
}
