package host

import (
	"github.com/gorun-hpc/gorun/internal/bootstrap"
	"github.com/gorun-hpc/gorun/transport"
)

const (
	// queueBytes is how much may wait for a connection, or for room in it, before Send
	// takes no more.
	queueBytes = 64 << 10
	// joinBytes is the longest payload that is cheaper to copy behind its header than to
	// give to the kernel as a second buffer.
	joinBytes = 1 << 10
)

// Send implements transport.Link.
func (t *TCP) Send(peer int, h transport.Header, payload []byte) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	p := t.contact(peer)
	if p.queued() >= queueBytes {
		return false
	}
	t.write(p, wholeFrame, h, payload, false)
	return true
}

// Stream implements transport.Streamer.
func (t *TCP) Stream(peer int, h transport.Header, data []byte) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	p := t.contact(peer)
	if p.queued() > 0 {
		return 0
	}
	n := min(len(data), maxStreamFrame)
	t.write(p, streamFrame, h, data[:n], n < len(data))
	return n
}

// write is called under mu.
func (t *TCP) write(p *tcpPeer, kind frameKind, h transport.Header, payload []byte, more bool) {
	raceRelease(t.rank % bootstrap.MaxRanks)
	t.vain = 0 // an answer is likely
	head := appendFrameHeader(t.head[:0], kind, len(payload), h)
	if len(payload) <= joinBytes {
		head, payload = append(head, payload...), nil
	}
	switch p.state {
	case unconnected:
		p.enqueue(head)
		p.enqueue(payload)
		t.connect(p)
	case connected:
		p.write(head, payload, more)
		t.noteRoom(p)
	}
}

// flush is called under mu, for a peer that is connected.
func (t *TCP) flush(p *tcpPeer) {
	p.flush()
	t.noteRoom(p)
}

// noteRoom has room in p's socket be an event for as long as bytes wait for it.
func (t *TCP) noteRoom(p *tcpPeer) {
	blocked := p.queued() > 0
	if blocked == p.blocked {
		return
	}
	if p.blocked = blocked; blocked {
		t.blocked.Add(1)
	} else {
		t.blocked.Add(-1)
	}
	t.lookout.wantRoom(p.fd, p.rank, blocked)
}
