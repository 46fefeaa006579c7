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
	p := &t.engine.peers[t.id.peer]
	if t.source == nil && t.matched().Strided() && p.packing.heldAgainst(t) {
		return transport.Waiting, nil // as its holder does, for room in the link
	}
	state := transport.Waiting
	for range framesPerPoll {
		next, err := t.unsent(p)
		if len(next) == 0 {
			return max(state, transport.Busy), err
		}
		n := t.sendSome(p, next)
		if n == 0 {
			break
		}
		state = transport.Moved
		p.packing.release(t)
		if t.source != nil {
			t.source.Discard(n)
		}
		if t.streamed += n; t.streamed == t.size {
			t.endStream()
			break
		}
		if n > p.link.limits.Payload {
			break // two ranks that stream to each other read in between, and so fill no link
		}
	}
	return state, nil
}

// unsent returns the next bytes of the message that are in host memory.
func (t *transfer) unsent(p *peer) ([]byte, error) {
	if t.source != nil {
		return t.source.Peek()
	}
	next := t.request.buffer.Sub(t.streamed, t.size)
	if next.Strided() {
		next = next.Sub(0, min(next.Len(), p.link.limits.Payload))
	}
	if next.Strided() {
		return p.packing.hold(t, next), nil
	}
	return next.Host(), nil
}

// sendSome sends the start of next, and returns its length, which is 0 if there is no room.
func (t *transfer) sendSome(p *peer, next []byte) int {
	f, limit := newFrame(frameData, noCarrier, t.id.serial), p.link.limits.Payload
	if p.link.streamer != nil && p.outbox.empty() && len(next) > limit {
		return p.link.streamer.Stream(t.id.peer, transport.Header(f), next)
	}
	if next = next[:min(len(next), limit)]; t.engine.trySend(t.id.peer, f, next) {
		return len(next)
	}
	return 0
}

// Place implements transport.Placer.
func (l *link) Place(from int, h transport.Header) []byte {
	t := l.receiving(from, frame(h))
	if t == nil || t.sink != nil {
		return nil
	}
	if rest := t.request.buffer.Sub(t.streamed, t.size); !rest.Strided() {
		return rest.Host()
	}
	return nil
}

// Placed implements transport.Placer.
func (l *link) Placed(from int, h transport.Header, n int) { l.receiving(from, frame(h)).stored(n) }

// receiving returns the transfer that a frameData is for, or nil if that has ended.
func (l *link) receiving(from int, f frame) *transfer {
	return l.carrier.engine.transfers[transferID{from, f.serial(), false}]
}

// stored counts n more bytes as being in the host buffer of a receive.
func (t *transfer) stored(n int) {
	if t.streamed += n; t.streamed == t.size {
		t.endStream()
	}
}

// hearData stores the next bytes, or reports false if the GPU is behind.
func (t *transfer) hearData(p []byte) bool {
	if t.sink == nil {
		unpack(t.request.buffer.Sub(t.streamed, t.size), p)
		t.stored(len(p))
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
