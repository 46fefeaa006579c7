package cudasim

import "github.com/gorun-hpc/gorun/internal/cuda"

const (
	blockUnit = 2 << 20 // device memory is taken, mapped and held in multiples of this
	smallSize = 1 << 20 // allocations up to this size share a block
	pageSize  = 32 << 10
	alignment = 512
	junk      = 0xa5 // what fresh memory holds
)

// deviceAddresses is where every process sees device memory. No CPU maps it, and
// a pointer that leaks from one process to another lands on the wrong memory.
var deviceAddresses = span{base: 0xde << 48, size: 1 << 46}

// block is a piece of a device's memory. It is in use while any window shows it.
type block struct {
	device  *device
	owner   *Process
	home    span // where the owner sees it, or saw it
	windows int
	exports map[span]*export
	data    []byte // made on first use
	touched []bool // for each page of data
}

// window shows a block in the address space of a process.
type window struct {
	span
	block   *block
	context *context
	shared  bool // small allocations are carved from it
	used    int  // bytes that regions take
}

type memoryKind int

const (
	plainMemory memoryKind = iota
	pooledMemory
	managedMemory
	reservedMemory
	importedMemory
	pinnedMemory
)

// region is a range that a process may address: an allocation, a reservation,
// an open mapping or a pinned block.
type region struct {
	span
	kind   memoryKind
	id     cuda.BufferID
	queued int // uses by unfinished work

	window *window // all but pinnedMemory
	host   []byte  // pinnedMemory

	origin *export // importedMemory
	opens  int     // importedMemory

	allocated mark          // pooledMemory: it may be used from here on
	pieces    spans[*piece] // reservedMemory
}

// bytes returns the memory of a range within r.
func (r *region) bytes(s span) []byte {
	if r.kind == pinnedMemory {
		return r.host[s.base-r.base:][:s.size:s.size]
	}
	return r.window.block.bytes(int(s.base-r.window.base), s.size)
}

// bytes puts junk only in the pages that are used, since the race detector makes
// filling a whole block for a small buffer slow.
func (b *block) bytes(offset, size int) []byte {
	if b.data == nil {
		b.data, b.touched = make([]byte, b.home.size), make([]bool, b.home.size/pageSize)
	}
	for page := offset / pageSize; page*pageSize < offset+size; page++ {
		if !b.touched[page] {
			b.touched[page] = true
			fill(b.data[page*pageSize:][:pageSize], junk)
		}
	}
	return b.data[offset:][:size:size]
}

func fill(b []byte, value byte) {
	if len(b) == 0 {
		return
	}
	b[0] = value
	for done := 1; done < len(b); {
		done += copy(b[done:], b[:done])
	}
}

// show maps b into c's process.
func (c *context) show(b *block) *window {
	p := c.process
	base, _ := p.windows.firstGap(deviceAddresses, b.home.size, blockUnit) // far larger than any device
	w := &window{span: span{base, b.home.size}, block: b, context: c}
	p.windows.insert(w)
	if b.windows++; b.windows == 1 {
		b.device.used += int64(w.size)
	}
	return w
}

func (p *Process) newID() cuda.BufferID {
	p.lastID++
	return p.lastID
}

func (p *Process) add(r *region) {
	r.id = p.newID()
	p.regions.insert(r)
	if r.kind == pinnedMemory {
		p.pinned += int64(r.size)
		return
	}
	r.window.used += roundUp(r.size, alignment)
}

func (p *Process) remove(r *region) {
	p.regions.remove(r)
	switch r.kind {
	case pinnedMemory:
		p.pinned -= int64(r.size)
		return
	case reservedMemory:
		p.windows.remove(r.window)
		for _, mapped := range r.pieces {
			mapped.giveBack()
		}
		return
	case importedMemory:
		r.origin.importers--
	}
	w := r.window
	if w.used -= roundUp(r.size, alignment); w.used > 0 {
		return
	}
	p.windows.remove(w)
	if w.block.owner == p {
		for _, e := range w.block.exports {
			delete(p.machine.exports, e.handle)
		}
	}
	if w.block.windows--; w.block.windows == 0 {
		w.block.device.used -= int64(w.size)
	}
}

// release removes r at the request of the program, which must be done with it.
func (p *Process) release(r *region) {
	if r.queued > 0 {
		_ = p.machine.fault("%d bytes at %#x were released while queued work still uses them", r.size, r.base)
	}
	p.remove(r)
}

// regionAt returns the region that starts at base.
func (p *Process) regionAt(base cuda.Ptr) (*region, bool) {
	r, ok := p.regions.containing(base)
	return r, ok && r.base == base
}

// resolve returns the bytes of s, if they all lie in one region and are mapped.
func (p *Process) resolve(s span) (*region, []byte, bool) {
	r, ok := p.regions.containing(s.base)
	if !ok || s.size < 0 || s.size > int(r.end()-s.base) || r.kind == reservedMemory && !r.pieces.cover(s) {
		return nil, nil, false
	}
	return r, r.bytes(s), true
}
