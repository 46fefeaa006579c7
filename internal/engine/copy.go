package engine

import (
	"errors"

	"github.com/gorun-hpc/gorun/transport"
)

// This file is the part of a transfer that a Mover carries.

// matched returns the part of the request's buffer that the message fills.
func (t *transfer) matched() transport.Buffer { return t.request.buffer.Sub(0, t.size) }

// describe is Mover.Describe for any buffer.
func (c *carrier) describe(d transport.Descriptor, peer int, b transport.Buffer) (transport.Descriptor, bool) {
	if !c.takes(b) {
		return d, false
	}
	return c.mover.Describe(d, peer, b)
}

// choose is where the receiver picks between pull, push and stream.
func (t *transfer) choose() (transport.State, error) {
	if t.via == noCarrier || !t.engine.carriers[t.via].takes(t.matched()) {
		return t.openStream()
	}
	mover := t.engine.carriers[t.via].mover
	if mover.Pulls(t.id.peer, t.remote) {
		return t.startCopy()
	}
	local, ok := mover.Describe(t.local[:0], t.id.peer, t.matched())
	if !ok {
		return t.openStream()
	}
	t.local, t.phase = local, awaitingPeer
	t.tell(frameAccept, t.local)
	return transport.Moved, nil
}

func (t *transfer) startCopy() (transport.State, error) {
	t.phase = copying
	t.copy = t.engine.carriers[t.via].mover.Move(transport.Move{
		Peer: t.id.peer, Local: t.matched(), Remote: t.remote, Push: t.id.sending,
	})
	state, err := t.pollCopy()
	return max(state, transport.Moved), err
}

func (t *transfer) pollCopy() (transport.State, error) {
	state, err := t.copy.Poll()
	if state != transport.Done {
		return state, nil
	}
	t.copy = nil
	declined := errors.Is(err, transport.ErrDeclined)
	switch {
	case t.group.members[t.rank].gone:
		t.end(t.group.lost(t.rank))
	case declined && t.id.sending:
		// The receiver has to set staging memory aside before data may follow.
		t.phase = awaitingPeer
		t.tell(frameNotPushed, nil)
	case declined:
		t.phase = opening
	case err != nil:
		return transport.Moved, err
	default:
		if t.id.sending {
			t.tell(framePushed, nil)
		} else {
			t.tell(frameTaken, nil)
		}
		t.countCopy()
		t.end(nil)
	}
	return transport.Moved, nil
}

func (t *transfer) countCopy() {
	c := t.engine.carriers[t.via]
	t.count(c)
	c.traffic.SingleCopy += int64(t.size)
}

func (t *transfer) count(c *carrier) {
	if t.id.sending {
		c.traffic.Sent += int64(t.size)
	} else {
		c.traffic.Received += int64(t.size)
	}
}
