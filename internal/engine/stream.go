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

// openStream gets staging memory if this end needs it. The receiver has its
// memory before it accepts, so data never waits in a link for another transfer.
func (t *transfer) openStream() (transport.State, error) {
	t.phase, t.via = opening, noCarrier
	if b := t.matched(); b.OnDevice() {
		if t.engine.stager == nil {
			return transport.Moved, errNoStager
		}
		var err error
		if t.id.sending {
			t.source, err = t.engine.stager.stager.Source(b)
		} else {
			t.sink, err = t.engine.stager.stager.Sink(b)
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
	limit := e.peers[t.id.peer].link.limits.Payload
	state := transport.Waiting
	for range framesPerPoll {
		next, err := t.unsent()
		if len(next) == 0 {
			return max(state, transport.Busy), err
		}
		next = next[:min(len(next), limit)]
		if !e.trySend(t.id.peer, newFrame(frameData, noCarrier, t.id.serial), next) {
			break
		}
		state = transport.Moved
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
func (t *transfer) unsent() ([]byte, error) {
	if t.source != nil {
		return t.source.Peek()
	}
	return t.matched().Host()[t.streamed:], nil
}

// hearData stores the next bytes, or reports false if the GPU is behind.
func (t *transfer) hearData(p []byte) bool {
	if t.sink == nil {
		if t.streamed += copy(t.matched().Host()[t.streamed:], p); t.streamed == t.size {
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
	if t.request.buffer.OnDevice() {
		t.count(t.engine.stager)
	}
	t.end(nil)
}

func (t *transfer) closeStream() (err error) {
	if t.source != nil {
		err = t.source.Close()
	}
	if t.sink != nil {
		err = t.sink.Close()
	}
	t.source, t.sink = nil, nil
	return err
}
