package cudaipc

import (
	"fmt"

	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/transport"
)

var errOnHost = fmt.Errorf("%w: the buffer is in host memory", transport.ErrDeclined)

// Describe implements transport.Mover.
func (t *Transport) Describe(d transport.Descriptor, peer int, b transport.Buffer) (transport.Descriptor, bool) {
	if !b.OnDevice() || t.env.Machine(peer) != t.env.Machine(t.rank) {
		return d, false
	}
	a, err := t.locate(b, !t.drivenPeers[peer])
	if err != nil {
		return d, false // staging meets the same error, and reports it
	}
	t.exports.lend(&a, peer)
	e := extent{a, b.Layout()}
	return e.appendTo(d), true
}

// Pulls implements transport.Mover. On one GPU the lower rank copies, and
// between two the receiver does, unless it has no handle to do it with.
func (t *Transport) Pulls(peer int, remote transport.Descriptor) bool {
	a := decodeAddress(peer, remote)
	if !a.exported() && a.process != t.process {
		delete(t.drivenPeers, peer) // it needs this rank's handle after all
		return false
	}
	// A rank without a device may have no device buffers at all; if it has,
	// Describe or Move opens it.
	sharing := !t.gpuPerRank && (t.device == nil || a.device == t.device.UUID())
	return !sharing || t.rank <= peer
}

// Move implements transport.Mover.
func (t *Transport) Move(spec transport.Move) transport.Task {
	if !spec.Local.OnDevice() {
		return transport.Ended(errOnHost)
	}
	local, err := t.locate(spec.Local, false)
	if err != nil {
		return transport.Ended(err)
	}
	m := &move{buffer: spec.Local, local: extent{local, spec.Local.Layout()}, bytes: spec.Local.Len(), push: spec.Push}
	m.remote = decodeExtent(spec.Peer, spec.Remote).part(0, m.bytes)
	if t.shareGPU(&local, &m.remote.address) && t.rank < spec.Peer {
		t.drivenPeers[spec.Peer] = true
	}
	m.copy(t, m.local, m.remote, m.push)
	return m
}

// A move takes the first of three ways that is open: its own job on a mapping of
// the peer's buffer, an order for the peer to do the reverse, and the bounce buffer.
type move struct {
	job
	buffer        transport.Buffer
	local, remote extent
	bytes         int
	push          bool

	detour   transport.Task // once the job has declined
	bouncing bool
}

// Poll implements transport.Task.
func (m *move) Poll() (state transport.State, err error) {
	if m.detour == nil {
		state, err = m.job.Poll()
	} else {
		state, err = m.detour.Poll()
	}
	why := verdictOn(err)
	if !why.bounces() || m.bouncing {
		return state, err
	}
	t := m.transport
	if why := t.barred(m.remote.owner); why != fine {
		return transport.Done, why
	}
	if why == noHandle && m.detour == nil {
		if own, err := t.locate(m.buffer, true); err == nil && own.exported() {
			m.detour = m.order(extent{own, m.local.layout}, 0)
			return transport.Moved, nil
		}
	}
	m.detour, m.bouncing = &bouncedMove{move: m}, true
	return transport.Moved, nil
}

// order has the peer copy between own and its buffer's bytes from at on.
func (m *move) order(own extent, at int) transport.Task {
	passive := m.remote.part(at, own.layout.Size)
	return m.transport.place(passive.owner, order{actor: own, passive: passive.at(passive.base + cuda.Ptr(passive.offset)), push: m.push})
}
