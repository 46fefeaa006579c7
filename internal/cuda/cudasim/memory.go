package cudasim

import (
	"errors"
	"fmt"

	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/elem"
)

// Alloc implements cuda.Memory.
func (p *Process) Alloc(handle cuda.Context, bytes int) (cuda.Ptr, error) {
	return query(p, "cuMemAlloc", handle, func(c *context) (cuda.Ptr, error) {
		return c.allocate(bytes, plainMemory)
	})
}

func (c *context) allocate(bytes int, kind memoryKind) (cuda.Ptr, error) {
	if bytes <= 0 {
		return 0, cuda.ErrInvalidValue
	}
	w, base := c.roomInSharedBlock(bytes)
	if w == nil {
		free := int(c.process.machine.options.DeviceBytes - c.device.used)
		if bytes > free/blockUnit*blockUnit {
			return 0, cuda.ErrOutOfMemory
		}
		b := &block{device: c.device, owner: c.process, exports: make(map[span]*export)}
		b.home.size = roundUp(bytes, blockUnit)
		w = c.show(b)
		w.shared = bytes <= smallSize
		b.home, base = w.span, w.base
	}
	r := &region{span: span{base, bytes}, kind: kind, window: w}
	if w.block.data != nil {
		fill(r.bytes(r.span), junk)
	}
	c.process.add(r)
	return base, nil
}

func (c *context) roomInSharedBlock(bytes int) (*window, cuda.Ptr) {
	if bytes > smallSize {
		return nil, 0
	}
	for _, w := range c.process.windows {
		if !w.shared || w.context != c || w.used+bytes > w.size {
			continue
		}
		if base, ok := c.process.regions.firstGap(w.span, bytes, alignment); ok {
			return w, base
		}
	}
	return nil, 0
}

// Free implements cuda.Memory.
func (p *Process) Free(handle cuda.Context, base cuda.Ptr) error {
	return p.call("cuMemFree", handle, func(*context) error {
		if base == 0 {
			return nil
		}
		r, ok := p.regionAt(base)
		if !ok || r.kind != plainMemory && r.kind != pooledMemory && r.kind != managedMemory {
			return cuda.ErrInvalidValue
		}
		if e := r.window.block.exports[r.span]; e != nil && e.importers > 0 {
			_ = p.machine.fault("%d bytes at %#x were freed while an importer has them open", r.size, r.base)
		}
		p.release(r)
		return nil
	})
}

// MemInfo implements cuda.Memory.
func (p *Process) MemInfo(handle cuda.Context) (free, total int64, err error) {
	err = p.call("cuMemGetInfo", handle, func(c *context) error {
		total = p.machine.options.DeviceBytes
		free = total - c.device.used
		return nil
	})
	return free, total, err
}

// Lookup implements cuda.Memory.
func (p *Process) Lookup(ptr cuda.Ptr) (cuda.Allocation, bool, error) {
	p.machine.mu.Lock()
	defer p.machine.mu.Unlock()
	if errors.Is(p.failure, cuda.ErrDeinitialized) {
		return cuda.Allocation{}, false, fmt.Errorf("cuPointerGetAttributes: %w", p.failure)
	}
	r, ok := p.regions.containing(ptr)
	if !ok || r.kind == pinnedMemory {
		return cuda.Allocation{}, false, nil
	}
	c := r.window.context
	a := cuda.Allocation{Base: r.base, Size: r.size, BackedEnd: r.end(), ID: r.id, Ordinal: c.ordinal}
	switch r.kind {
	case pooledMemory:
	case reservedMemory:
		at, ok := r.pieces.containing(ptr)
		if !ok {
			return cuda.Allocation{}, false, nil
		}
		a.Reserved, a.BackedEnd, a.ID, a.Ordinal = true, at.end(), at.id, at.context.ordinal
	default:
		a.Context, a.Exportable = c.handle, r.kind == plainMemory
	}
	return a, true, nil
}

// AllocPinned implements cuda.Memory.
func (p *Process) AllocPinned(handle cuda.Context, bytes int) ([]byte, error) {
	return query(p, "cuMemHostAlloc", handle, func(*context) ([]byte, error) {
		if bytes == 0 {
			return nil, nil
		}
		if bytes < 0 || int64(bytes) > p.machine.options.PinnedBytes-p.pinned {
			return nil, cuda.ErrOutOfMemory
		}
		host := make([]byte, roundUp(bytes, alignment))[:bytes:bytes] // rounded up so that Go aligns it
		fill(host, junk)
		p.add(&region{span: spanOf(host), kind: pinnedMemory, host: host})
		return host, nil
	})
}

// FreePinned implements cuda.Memory.
func (p *Process) FreePinned(handle cuda.Context, b []byte) error {
	return p.call("cuMemFreeHost", handle, func(*context) error {
		if b == nil {
			return nil
		}
		r, ok := p.regionAt(spanOf(b).base)
		if !ok {
			return cuda.ErrInvalidValue
		}
		p.release(r)
		return nil
	})
}

// spanOf returns the addresses of host memory, which a device shares if it is pinned.
func spanOf(b []byte) span { return span{cuda.Ptr(elem.AddressOf(b)), len(b)} }
