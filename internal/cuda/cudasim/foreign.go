package cudasim

import (
	"slices"

	"github.com/gorun-hpc/gorun/internal/cuda"
)

// This file is what other libraries do to a process: cudatest.Foreign.

// NewContext makes a context that is not the primary one.
func (p *Process) NewContext(ordinal int) (cuda.Context, error) {
	if _, err := p.device(ordinal); err != nil {
		return 0, err
	}
	p.machine.mu.Lock()
	defer p.machine.mu.Unlock()
	return p.newContext(ordinal).handle, nil
}

// DestroyContext finishes the context's work and releases all that it owns.
func (p *Process) DestroyContext(handle cuda.Context) error {
	return p.call("cuCtxDestroy", handle, func(c *context) error {
		if c.primary {
			return cuda.ErrInvalidContext
		}
		delete(p.contexts, handle)
		for _, s := range c.streams {
			if err := s.tail().await(); err != nil {
				return err
			}
		}
		for _, r := range slices.Backward(p.regions) {
			owned := r.kind == plainMemory || r.kind == managedMemory || r.kind == importedMemory
			if owned && r.window.context == c {
				p.release(r)
			}
		}
		return nil
	})
}

// AllocAsync allocates from a pool. Work that uses the memory before s gets to
// the allocation is a fault.
func (p *Process) AllocAsync(handle cuda.Context, bytes int, s cuda.Stream) (cuda.Ptr, error) {
	return query(p, "cuMemAllocAsync", handle, func(c *context) (cuda.Ptr, error) {
		allocated, err := c.enqueue(s, work{})
		if err != nil {
			return 0, err
		}
		base, err := c.allocate(bytes, pooledMemory)
		if r, ok := p.regionAt(base); ok {
			r.allocated = allocated
		}
		return base, err
	})
}

// AllocManaged allocates managed memory, which only devices can reach here.
func (p *Process) AllocManaged(handle cuda.Context, bytes int) (cuda.Ptr, error) {
	return query(p, "cuMemAllocManaged", handle, func(c *context) (cuda.Ptr, error) {
		return c.allocate(bytes, managedMemory)
	})
}

// piece is memory that is mapped into a reservation.
type piece struct {
	span
	id      cuda.BufferID
	context *context
}

// Reserve takes addresses that have no memory behind them.
func (p *Process) Reserve(handle cuda.Context, bytes int) (cuda.Ptr, error) {
	return query(p, "cuMemAddressReserve", handle, func(c *context) (cuda.Ptr, error) {
		if bytes <= 0 || bytes%blockUnit != 0 {
			return 0, cuda.ErrInvalidValue
		}
		base, _ := p.windows.firstGap(deviceAddresses, bytes, blockUnit)
		at := span{base, bytes}
		w := &window{span: at, block: &block{home: at}, context: c}
		p.windows.insert(w)
		p.add(&region{span: at, kind: reservedMemory, window: w})
		return base, nil
	})
}

// Unreserve undoes Reserve, once nothing is mapped there.
func (p *Process) Unreserve(handle cuda.Context, base cuda.Ptr, bytes int) error {
	return p.inReservation("cuMemAddressFree", handle, span{base, bytes}, func(_ *context, r *region) error {
		if r.size != bytes || len(r.pieces) > 0 {
			return cuda.ErrInvalidValue
		}
		p.release(r)
		return nil
	})
}

// Map puts a piece of the context's device behind reserved addresses.
func (p *Process) Map(handle cuda.Context, base cuda.Ptr, bytes int) error {
	at := span{base, bytes}
	return p.inReservation("cuMemMap", handle, at, func(c *context, r *region) error {
		if slices.ContainsFunc(r.pieces, func(other *piece) bool { return other.overlaps(at) }) {
			return cuda.ErrInvalidValue
		}
		if int64(bytes) > p.machine.options.DeviceBytes-c.device.used {
			return cuda.ErrOutOfMemory
		}
		c.device.used += int64(bytes)
		r.pieces.insert(&piece{at, p.newID(), c})
		return nil
	})
}

// Unmap undoes one Map.
func (p *Process) Unmap(handle cuda.Context, base cuda.Ptr, bytes int) error {
	at := span{base, bytes}
	return p.inReservation("cuMemUnmap", handle, at, func(_ *context, r *region) error {
		mapped, ok := r.pieces.containing(base)
		if !ok || mapped.span != at {
			return cuda.ErrInvalidValue
		}
		if r.queued > 0 {
			_ = p.machine.fault("%d bytes at %#x were unmapped while queued work still uses their reservation", bytes, base)
		}
		mapped.giveBack()
		r.pieces.remove(mapped)
		return nil
	})
}

func (x *piece) giveBack() { x.context.device.used -= int64(x.size) }

// inReservation is call for a function that takes whole blocks of a reservation.
func (p *Process) inReservation(name string, handle cuda.Context, at span, body func(*context, *region) error) error {
	return p.call(name, handle, func(c *context) error {
		r, ok := p.regions.containing(at.base)
		if !ok || r.kind != reservedMemory || at.size <= 0 || at.end() > r.end() || at.base%blockUnit != 0 || at.size%blockUnit != 0 {
			return cuda.ErrInvalidValue
		}
		return body(c, r)
	})
}
