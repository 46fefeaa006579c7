package ucx

import (
	"slices"

	"github.com/gorun-hpc/gorun/internal/ucx"
	"github.com/gorun-hpc/gorun/transport"
)

const (
	payloadBytes = transport.MaxPayload
	eagerBytes   = 32 << 10
	// windowBytes bounds the frames that have been sent to a peer and not delivered
	// there. Each counts for its payload and for frameOverhead.
	windowBytes   = 512 << 10
	frameOverhead = 256
	// framesPerPoll is how many frames one Poll delivers from each peer.
	framesPerPoll = 32
)

// Reaches implements transport.Link.
func (t *Transport) Reaches(peer int) bool { return t.env.Machine(peer) != t.env.Machine(t.env.Rank()) }

// Limits implements transport.Link.
func (*Transport) Limits() transport.Limits {
	return transport.Limits{Payload: payloadBytes, Eager: eagerBytes}
}

// Send implements transport.Link.
func (t *Transport) Send(peer int, h transport.Header, payload []byte) bool {
	t.enter()
	defer t.mu.Unlock()
	p, cost := t.peer(peer), len(payload)+frameOverhead
	if p.room < cost {
		if !p.starved {
			// The receiver may be computing, and frames alone do not wake it then.
			p.starved = true
			t.tell(p, ucx.Header{Kind: kindNudge}, nil)
		}
		return false
	}
	p.room -= cost
	t.tell(p, ucx.Header{Kind: kindFrame, A: h.A, B: h.B, C: h.C}, payload)
	return true
}

// Nudge implements transport.Link.
func (t *Transport) Nudge(peer int) {
	t.enter()
	defer t.mu.Unlock()
	t.tell(t.peer(peer), ucx.Header{Kind: kindNudge}, nil)
}

// Poll implements transport.Link. It calls r without the lock, so t.ready and the
// inboxes may grow meanwhile.
func (t *Transport) Poll(r transport.Receiver) (moved bool) {
	t.enter()
	t.worker.Progress(handler{t})
	for i := range len(t.ready) {
		p := t.ready[i]
		if t.deliver(p, r) {
			moved = true
		}
		if p.hasLeft() {
			p.reported, moved = true, true
			t.mu.Unlock()
			r.Left(p.rank, t.Died(p.rank), p.why)
			t.mu.Lock()
		}
	}
	t.ready = slices.DeleteFunc(t.ready, func(p *peer) bool {
		p.listed = len(p.inbox) > 0 || p.hasLeft()
		return !p.listed
	})
	t.mu.Unlock()
	return moved
}

func (t *Transport) deliver(p *peer, r transport.Receiver) bool {
	taken := 0
	for ; taken < min(len(p.inbox), framesPerPoll); taken++ {
		m := p.inbox[taken]
		t.mu.Unlock()
		took := r.Frame(p.rank, transport.Header{A: m.Header.A, B: m.Header.B, C: m.Header.C}, m.Payload)
		t.mu.Lock()
		if !took {
			break
		}
		p.owed += len(m.Payload) + frameOverhead
		t.worker.Release(m)
	}
	p.inbox = slices.Delete(p.inbox, 0, taken)
	if p.owed >= windowBytes/4 {
		t.rouse()
		t.tell(p, ucx.Header{Kind: kindCredit, A: uint64(p.owed)}, nil)
		p.owed = 0
	}
	return taken > 0
}

// list has Poll look at p.
func (t *Transport) list(p *peer) {
	if !p.listed {
		p.listed = true
		t.ready = append(t.ready, p)
	}
}

// Arm implements transport.Link.
func (t *Transport) Arm() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.armed = true
	t.bell.ring()
}

func (t *Transport) wakeIfArmed() {
	if t.armed {
		t.armed = false
		t.env.Wake()
	}
}
