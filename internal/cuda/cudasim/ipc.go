package cudasim

import (
	"encoding/binary"

	"github.com/gorun-hpc/gorun/internal/cuda"
)

// ExportMemory implements cuda.Memory.
func (p *Process) ExportMemory(handle cuda.Context, base cuda.Ptr) (cuda.IPCHandle, error) {
	return query(p, "cuIpcGetMemHandle", handle, func(*context) (cuda.IPCHandle, error) {
		r, ok := p.regionAt(base)
		if !ok || r.kind != plainMemory {
			return cuda.IPCHandle{}, cuda.ErrInvalidValue
		}
		if r.handle == (cuda.IPCHandle{}) {
			// Every word counts, so a handle that was cut short does not open.
			for at := 0; at < len(r.handle); at += 8 {
				binary.BigEndian.PutUint64(r.handle[at:], ^p.machine.newHandle())
			}
			p.machine.exports[r.handle] = r
		}
		return r.handle, nil
	})
}

// OpenMemory implements cuda.Memory.
func (p *Process) OpenMemory(handle cuda.Context, h cuda.IPCHandle) (cuda.Ptr, error) {
	return query(p, "cuIpcOpenMemHandle", handle, func(c *context) (cuda.Ptr, error) {
		m := p.machine
		origin := m.exports[h]
		switch {
		case origin == nil || m.options.NoIPC:
			return 0, cuda.ErrInvalidValue
		case origin.window.block.owner == p:
			return 0, cuda.ErrInvalidContext
		case origin.window.block.device != c.device && !m.options.PeerAccess:
			return 0, cuda.ErrPeerAccessUnsupported
		}
		w, err := c.importBlock(origin.window.block)
		if err != nil {
			return 0, err
		}
		at := span{w.base + origin.base - origin.window.base, origin.size}
		if i := p.regions.from(at.base); i < len(p.regions) && p.regions[i].overlaps(at) {
			if p.regions[i].origin != origin {
				return 0, cuda.ErrAlreadyMapped
			}
			p.regions[i].opens++
			return at.base, nil
		}
		origin.importers++
		p.add(&region{span: at, kind: importedMemory, window: w, origin: origin, opens: 1})
		return at.base, nil
	})
}

// importBlock returns c's window on another process's block, making it if need be.
func (c *context) importBlock(b *block) (*window, error) {
	for _, w := range c.process.windows {
		switch {
		case w.context != c:
		case w.block == b:
			return w, nil
		case w.block.owner == b.owner && w.block.home.overlaps(b.home):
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
