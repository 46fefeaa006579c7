package cudaipc

import (
	"slices"

	"github.com/gorun-hpc/gorun/transport"
)

// A bouncedMove passes a message through the slots of this rank's bounce buffer.
// Each piece takes two hops: this rank copies between its buffer and the slot, and
// orders the peer to copy between the slot and its own. Neither hop needs a
// second slot, so one that is taken always comes back, and a move may wait for one.
type bouncedMove struct {
	*move
	started int // bytes
	pieces  []piece
	err     error
}

type piece struct {
	slot      address
	at, bytes int
	hops      int // that have been started
	hop       transport.Task
}

// Poll implements transport.Task.
func (m *bouncedMove) Poll() (transport.State, error) {
	b := &m.transport.bounce
	if state, err := b.Poll(); state != transport.Done || err != nil {
		return state, err
	}
	for ; m.err == nil && m.started < m.bytes && len(b.spare) > 0; b.spare = b.spare[:len(b.spare)-1] {
		bytes := min(b.slotBytes(), m.bytes-m.started)
		m.pieces = append(m.pieces, piece{slot: b.spare[len(b.spare)-1], at: m.started, bytes: bytes, hop: transport.Ended(nil)})
		m.started += bytes
	}
	state := transport.Busy
	for i := range m.pieces {
		state = max(state, m.advance(&m.pieces[i]))
	}
	m.pieces = slices.DeleteFunc(m.pieces, func(p piece) bool { return p.hop == nil })
	if len(m.pieces) > 0 || m.err == nil && m.started < m.bytes {
		return state, nil
	}
	if m.err == nil {
		b.uses.Add(1)
	}
	return transport.Done, m.err
}

// advance leaves p without a hop once it has given its slot back.
func (m *bouncedMove) advance(p *piece) transport.State {
	state, err := p.hop.Poll()
	if state != transport.Done {
		return state
	}
	if verdictOn(err) > verdictOn(m.err) {
		m.err = err
	}
	t := m.transport
	switch p.hops++; {
	case p.hops > 2 || m.err != nil:
		t.bounce.spare, p.hop = append(t.bounce.spare, p.slot), nil
	case (p.hops == 1) == m.push:
		own := new(job)
		own.copy(t, m.local.part(p.at, p.bytes), p.slot.run(p.bytes), m.push)
		p.hop = own
	default:
		p.hop = m.order(p.slot.run(p.bytes), p.at)
	}
	return transport.Moved
}
