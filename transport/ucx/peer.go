package ucx

import (
	"crypto/subtle"
	"encoding/binary"

	"github.com/gorun-hpc/gorun/internal/ucx"
)

// The kinds of message, with what A, B and C of their headers hold.
const (
	kindFrame    uint32 = iota // the frame's header
	kindHello                  // nothing: it answers a first message
	kindNudge                  // nothing
	kindCredit                 // how much of the window is free again
	kindBye                    // nothing: the sender is closing
	kindFarewell               // nothing: all up to the bye has arrived
	kindPull                   // a transfer, and the span to offer for it
	kindOutcome                // a transfer; a payload says why the passive end declined

	// Offers have no serial number.
	kindPulled // the receiver's transfer
	kindPushed // the sender's transfer, and the span to put it in
)

type proof = [len(ucx.Header{}.Proof)]byte

// A peer is a rank that this one has sent to or heard from.
type peer struct {
	rank      int
	endpoint  ucx.Endpoint
	connected bool
	presence  presence
	why       error // what UCX said, unless it said bye
	// ours goes with each message to it, and theirs must come with each from it.
	ours, theirs proof

	sent, heard uint64                 // messages
	early       map[uint64]ucx.Message // those that overtook another, by serial

	room     int  // left in its window
	starved  bool // it has been nudged for lack of room
	inbox    []ucx.Message
	owed     int  // how much of this rank's window it has yet to hear is free
	listed   bool // in Transport.ready
	reported bool // Left has been called

	transfers int
	answered  bool // it has said farewell
}

// prove returns what one rank shows another. Workers' addresses hold random
// numbers, so it is of no use in another session.
func (t *Transport) prove(from, to int) proof {
	ranks := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, uint32(from)), uint32(to))
	mac := t.key.MAC([]byte("ucx"), ranks, t.addresses[from], t.addresses[to])
	return proof(mac[:])
}

// peer connects to rank if this is the first use.
func (t *Transport) peer(rank int) *peer {
	if p := t.peers[rank]; p != nil {
		return p
	}
	p := &peer{rank: rank, ours: t.prove(t.env.Rank(), rank), theirs: t.prove(rank, t.env.Rank()), room: windowBytes}
	t.peers[rank] = p
	var err error
	p.endpoint, err = t.worker.Connect(t.addresses[rank], ucx.Token(rank))
	if p.connected = err == nil; !p.connected {
		t.lose(p, err)
	}
	return p
}

// sender returns the peer that h proves to be from, or nil.
func (t *Transport) sender(h *ucx.Header) *peer {
	rank := int(h.From)
	if rank >= len(t.peers) || !t.Reaches(rank) {
		return nil
	}
	p := t.peers[rank]
	var want proof
	if p != nil {
		want = p.theirs
	} else {
		want = t.prove(rank, t.env.Rank())
	}
	if subtle.ConstantTimeCompare(want[:], h.Proof[:]) == 0 {
		return nil
	}
	if p == nil {
		p = t.peer(rank)
		t.greet(p)
	}
	return p
}

func (t *Transport) sign(p *peer, h ucx.Header) ucx.Header {
	h.Proof, h.From = p.ours, uint32(t.env.Rank())
	return h
}

// tell sends a message, unless there is nobody to hear it.
func (t *Transport) tell(p *peer, h ucx.Header, payload []byte) {
	if p.connected {
		h.Serial = p.sent
		p.sent++
		t.worker.Send(p.endpoint, t.sign(p, h), payload)
	}
}

// handler is the Transport as a ucx.Handler.
type handler struct{ *Transport }

// Message implements ucx.Handler.
func (t handler) Message(m ucx.Message) {
	p := t.sender(m.Header)
	switch {
	case p == nil || m.Header.Serial < p.heard:
		t.worker.Release(m)
	case m.Header.Serial > p.heard:
		if p.early == nil {
			p.early = map[uint64]ucx.Message{}
		}
		p.early[m.Header.Serial] = m
	default:
		for next := true; next; m, next = p.early[p.heard] {
			delete(p.early, p.heard)
			p.heard++
			t.hear(p, m)
		}
	}
}

// hear acts on the next message from p.
func (t *Transport) hear(p *peer, m ucx.Message) {
	t.wakeIfArmed()
	switch h := m.Header; {
	case p.presence != present:
	case h.Kind == kindFrame && !t.closing:
		p.inbox = append(p.inbox, m)
		t.list(p)
		return
	case h.Kind == kindNudge:
		t.env.Wake()
	case h.Kind == kindCredit:
		p.room += int(h.A)
		p.starved = false
	case h.Kind == kindBye:
		t.tell(p, ucx.Header{Kind: kindFarewell}, nil)
		t.depart(p, closed, nil)
	case h.Kind == kindFarewell:
		p.answered = true
	case h.Kind == kindPull:
		t.servePull(p, h)
	case h.Kind == kindOutcome:
		t.hearOutcome(p, h, string(m.Payload))
	}
	t.worker.Release(m)
}
