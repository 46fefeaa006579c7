package ucx

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/ucx"
	"github.com/gorun-hpc/gorun/transport"
)

// moveBytes is the size below which two registrations and two round trips are not worth it.
const moveBytes = 256 << 10

// A descriptor is only an address, and whether that is on a device. Nothing is
// registered until the peer asks for it, so an offer that is withdrawn leaves nothing behind.

// Describe implements transport.Mover.
func (t *Transport) Describe(d transport.Descriptor, peer int, b transport.Buffer) (transport.Descriptor, bool) {
	if !t.Reaches(peer) || b.Len() < moveBytes {
		return d, false
	}
	s, err := t.span(b)
	if err != nil {
		return d, false
	}
	d = binary.LittleEndian.AppendUint64(d, s.Address)
	if s.OnDevice {
		return append(d, 1), true
	}
	return append(d, 0), true
}

// Pulls implements transport.Mover.
func (*Transport) Pulls(int, transport.Descriptor) bool { return true }

// Move implements transport.Mover.
func (t *Transport) Move(m transport.Move) transport.Task {
	local, err := t.span(m.Local)
	if err != nil {
		return transport.Ended(declined(err))
	}
	remote := ucx.Span{Address: binary.LittleEndian.Uint64(m.Remote), Size: local.Size, OnDevice: m.Remote[8] != 0}
	t.enter()
	defer t.mu.Unlock()
	return t.startTransfer(t.peer(m.Peer), local, remote, m.Push)
}

func declined(why error) error { return fmt.Errorf("%w: %w", transport.ErrDeclined, why) }

// span returns where b is, or why UCX may not have it.
func (t *Transport) span(b transport.Buffer) (ucx.Span, error) {
	if !b.OnDevice() {
		return ucx.HostSpan(b.Host()), nil
	}
	if !t.withCUDA {
		return ucx.Span{}, errors.New("device buffers are staged")
	}
	c, err := t.contextOf(b)
	if err == nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		err = t.worker.UseCUDA(c)
	}
	return ucx.Span{Address: uint64(b.Device()), Size: b.Len(), OnDevice: true}, err
}

// contextOf returns the rank's context, if b is plain device memory of that.
func (t *Transport) contextOf(b transport.Buffer) (cuda.Context, error) {
	public, err := t.env.GPU()
	if err != nil {
		return 0, err
	}
	d := (*cuda.Device)(public)
	if system, _ := cuda.System(); d.Driver() != system {
		return 0, errors.New("UCX cannot use the simulated driver")
	}
	a, err := cuda.Locate(d.Driver(), cuda.Ptr(b.Device()), b.Len())
	if err == nil && (!a.Exportable || a.Context != d.Context()) {
		err = errors.New("the buffer is not from cuMemAlloc in the primary context")
	}
	return d.Context(), err
}
