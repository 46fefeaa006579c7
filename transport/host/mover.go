package host

import (
	"encoding/binary"

	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/transport"
)

// Describe implements transport.Mover.
func (s *Shm) Describe(d transport.Descriptor, peer int, b transport.Buffer) (transport.Descriptor, bool) {
	if b.OnDevice() || !s.Reaches(peer) {
		return d, false
	}
	address, mappable := s.publish(b.Host())
	if !mappable && (!s.singleCopy || b.Len() < syscallBytes) {
		return d, false
	}
	return binary.LittleEndian.AppendUint64(d, uint64(address)), true
}

// Pulls implements transport.Mover. The receiver copies, since it is the one
// that wants the bytes in its cache.
func (s *Shm) Pulls(int, transport.Descriptor) bool { return true }

// Move implements transport.Mover.
func (s *Shm) Move(m transport.Move) transport.Task {
	var task *move
	if last := len(s.spareMoves) - 1; last >= 0 {
		task, s.spareMoves = s.spareMoves[last], s.spareMoves[:last]
	} else {
		task = new(move)
	}
	*task = move{
		shm: s, peer: s.local(m.Peer), dir: direction(m.Push),
		local: m.Local.Host(), remote: elem.Address(binary.LittleEndian.Uint64(m.Remote)),
	}
	return task
}

// move is what remains of a copy.
type move struct {
	shm    *Shm
	peer   int
	dir    direction
	local  []byte // nil for a device buffer
	remote elem.Address
}

// Poll declines on any failure. Frames can still carry the message, and if the
// peer has died, the engine hears of that.
func (m *move) Poll() (transport.State, error) {
	n := min(len(m.local), moveBytes)
	var err error
	if m.local == nil || m.shm.reach(m.peer, m.remote, m.local[:n], m.dir) != nil {
		err = transport.ErrDeclined
	} else if n < len(m.local) {
		m.local, m.remote = m.local[n:], m.remote+elem.Address(n)
		return transport.Moved, nil
	}
	m.local = nil
	m.shm.spareMoves = append(m.shm.spareMoves, m)
	return transport.Done, err
}
