package cudaipc

import "github.com/gorun-hpc/gorun/transport"

// Describe implements transport.Mover.
func (t *Transport) Describe(d transport.Descriptor, peer int, b transport.Buffer) (transport.Descriptor, bool) {
	if !b.OnDevice() {
		return d, false
	}
	a, err := t.locate(b, !t.drivenPeers[peer])
	if err != nil {
		return d, false // staging meets the same error, and reports it
	}
	t.exports.lend(&a, peer)
	return a.appendTo(d), true
}

// Pulls implements transport.Mover. On one GPU the lower rank copies, and
// between two the receiver does, unless it has no handle to do it with.
func (t *Transport) Pulls(peer int, remote transport.Descriptor) bool {
	if t.device == nil {
		// This rank may have no device buffers at all; if it has, Describe or Move opens it.
		return t.rank <= peer || t.gpuPerRank
	}
	a := decodeAddress(peer, remote)
	if a.device == t.device.UUID() && !t.gpuPerRank && peer < t.rank {
		return false
	}
	return a.exported() || a.process == t.process
}

// Move implements transport.Mover.
func (t *Transport) Move(m transport.Move) transport.Task {
	if !m.Local.OnDevice() {
		return ended{transport.ErrDeclined}
	}
	dst, err := t.locate(m.Local, false)
	if err != nil {
		return ended{err}
	}
	src := decodeAddress(m.Peer, m.Remote)
	if t.shareGPU(&src, &dst) && t.rank < m.Peer {
		t.drivenPeers[m.Peer] = true
	}
	if m.Push {
		dst, src = src, dst
	}
	j := &job{queue: t.copyPairs(m.Local.Len())}
	j.request(t, []address{dst, src})
	return j
}
