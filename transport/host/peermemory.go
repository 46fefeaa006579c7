package host

import (
	"errors"
	"fmt"
	"math/bits"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/gorun/internal/arena"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/errs"
	"github.com/gorun-hpc/gorun/internal/shmfile"
)

// A rank reaches a peer's buffer in one of two ways: through a mapping of the
// peer's arena if the buffer lies there, and else through the kernel.

// publish returns the address by which peers know b, and whether they can map it.
func (s *Shm) publish(b []byte) (address elem.Address, mappable bool) {
	address = elem.AddressOf(b)
	here := arena.Here()
	if here == nil {
		return address, false
	}
	if _, mappable = here.Offset(address, len(b)); mappable {
		if mine := s.peers[s.rank].mailbox; !mine.hasArena.Load() {
			mine.arena = *here
			mine.hasArena.Store(true)
		}
	}
	return address, mappable
}

// view returns peer's n bytes at address, or nil if they are not in its arena.
func (s *Shm) view(peer int, address elem.Address, n int) ([]byte, error) {
	p := &s.peers[peer]
	if !p.mailbox.hasArena.Load() {
		return nil, nil
	}
	offset, ok := p.mailbox.arena.Offset(address, n)
	if !ok {
		return nil, nil
	}
	if len(p.windows) == 0 || len(p.windows[len(p.windows)-1]) < offset+n {
		if err := p.widenWindow(offset + n); err != nil && !s.alive(peer) {
			return nil, fmt.Errorf("%w: rank %d has died", errs.ErrPeerFailed, s.inJob[peer])
		} else if err != nil {
			return nil, fmt.Errorf("mapping the memory of rank %d: %w", s.inJob[peer], err)
		}
	}
	return p.windows[len(p.windows)-1][offset : offset+n], nil
}

// widenWindow maps at least the first n bytes of p's arena. Mapping all of it
// for every peer would exhaust the address space. Earlier windows may still be
// in use, and since sizes double, keeping them costs little.
func (p *neighbour) widenWindow(n int) error {
	const smallest = 1 << 22
	place := &p.mailbox.arena
	file, err := place.File.Open()
	if err != nil {
		return err
	}
	window, err := shmfile.Map(file, min(max(smallest, 1<<bits.Len(uint(n))), place.Size))
	if err == nil {
		p.windows = append(p.windows, window)
	}
	return errors.Join(err, file.Close())
}

type direction bool

const (
	fromPeer direction = false
	toPeer   direction = true
)

// reach copies between local and peer's memory at address.
func (s *Shm) reach(peer int, address elem.Address, local []byte, dir direction) error {
	remote, err := s.view(peer, address, len(local))
	switch {
	case err != nil:
		return err
	case remote == nil:
		return kernelCopy(s.peers[peer].pid, address, local, dir)
	case dir == toPeer:
		copy(remote, local)
	default:
		copy(local, remote)
	}
	return nil
}

func kernelCopy(pid int, address elem.Address, local []byte, dir direction) error {
	for len(local) > 0 {
		here := []unix.Iovec{{Base: &local[0], Len: uint64(len(local))}}
		there := []unix.RemoteIovec{{Base: uintptr(address), Len: len(local)}}
		var n int
		var err error
		if dir == toPeer {
			n, err = unix.ProcessVMWritev(pid, here, there, 0)
		} else {
			n, err = unix.ProcessVMReadv(pid, here, there, 0)
		}
		if err != nil {
			return err
		}
		local, address = local[n:], address+elem.Address(n)
	}
	return nil
}
