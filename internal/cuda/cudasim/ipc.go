package cudasim

import (
	"encoding/binary"

	"github.com/gorun-hpc/gorun/internal/cuda"
)

// export is what a handle names: a range of a block, and not an allocation. So
// while a shared block lives, a small allocation that takes the place of a freed
// one has the same handle.
type export struct {
	span      // in the owner's addresses
	block     *block
	handle    cuda.IPCHandle
	importers int
}

// ExportMemory implements cuda.Memory. Given a pointer inside an allocation, the
// real driver silently exports the base; here that is also a fault.
func (p *Process) ExportMemory(handle cuda.Context, base cuda.Ptr) (cuda.IPCHandle, error) {
	return query(p, "cuIpcGetMemHandle", handle, func(*context) (cuda.IPCHandle, error) {
		m := p.machine
		r, ok := p.regions.containing(base)
		if !ok || r.kind != plainMemory {
			return cuda.IPCHandle{}, cuda.ErrInvalidValue
		}
		if base != r.base {
			_ = m.fault("%#x was exported, but its allocation starts at %#x", base, r.base)
		}
		b := r.window.block
		e := b.exports[r.span]
		if e == nil {
			e = &export{span: r.span, block: b}
			// Every word counts, so a handle that was cut short does not open.
			for at := 0; at < len(e.handle); at += 8 {
				binary.BigEndian.PutUint64(e.handle[at:], ^m.newHandle())
			}
			b.exports[r.span], m.exports[e.handle] = e, e
		}
		return e.handle, nil
	})
}

// OpenMemory implements cuda.Memory.
func (p *Process) OpenMemory(handle cuda.Context, h cuda.IPCHandle) (cuda.Ptr, error) {
	return query(p, "cuIpcOpenMemHandle", handle, func(c *context) (cuda.Ptr, error) {
		m := p.machine
		e := m.exports[h]
		switch {
		case e == nil || m.options.NoIPC:
			return 0, cuda.ErrInvalidValue
		case e.block.owner == p:
			return 0, cuda.ErrInvalidContext
		case e.block.device != c.device && !m.options.PeerAccess:
			return 0, cuda.ErrPeerAccessUnsupported
		}
		w, err := c.importBlock(e.block)
		if err != nil {
			return 0, err
		}
		at := span{w.base + e.base - e.block.home.base, e.size}
		if i := p.regions.from(at.base); i < len(p.regions) && p.regions[i].overlaps(at) {
			if p.regions[i].origin != e {
				return 0, cuda.ErrAlreadyMapped
			}
			p.regions[i].opens++
			return at.base, nil
		}
		e.importers++
		p.add(&region{span: at, kind: importedMemory, window: w, origin: e, opens: 1})
		return at.base, nil
	})
}

// importBlock returns c's window on another process's block, making it if need be.
func (c *context) importBlock(b *block) (*window, error) {
	strict := c.process.machine.options.RefuseOverlap
	for _, w := range c.process.windows {
		switch {
		case w.context != c:
		case w.block == b:
			return w, nil
		case strict && w.block.owner == b.owner && w.block.home.overlaps(b.home):
			return nil, cuda.ErrAlreadyMapped
		}
	}
	return c.show(b), nil
}

// CloseMemory implements cuda.Memory.
func (p *Process) CloseMemory(handle cuda.Context, base cuda.Ptr) error {
	return p.call("cuIpcCloseMemHandle", handle, func(c *context) error {
		r, ok := p.regionAt(base)
		if !ok || r.kind != importedMemory || r.window.context != c {
			return p.machine.fault("%w: this context has no mapping at %#x to close", cuda.ErrInvalidValue, base)
		}
		if r.opens--; r.opens == 0 {
			p.release(r)
		}
		return nil
	})
}
