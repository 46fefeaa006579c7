package host

import (
	"sync/atomic"

	"github.com/gorun-hpc/gorun/transport"
)

const (
	ringCells   = 128
	inlineBytes = 32
	cellBytes   = 64
)

// A ring carries frames from one rank to another, without locks.
//
// Each frame takes a cell, which is one cache line: the receiver polls the line
// that will hold the header and a small payload, so a short message costs a
// single miss. A longer payload goes in a separate run of data bytes, where both
// ends work out its place from the sizes alone. Payloads never pass over cells,
// so stale bytes cannot look like a stamp.
type ring struct {
	consumed atomic.Uint64 // a packed position: all before it may be overwritten
	starved  atomic.Bool   // the sender sleeps until consumed changes
	_        [line - 12]byte
	cells    [ringCells]cell
}

type cell struct {
	stamp  atomic.Uint32 // the frame's number, from 1; storing it publishes the frame
	size   uint32
	header transport.Header
	inline [inlineBytes]byte
}

// A position counts the cells and the data bytes used so far. Both wrap around.
type position struct{ cells, bytes uint32 }

func (p position) pack() uint64 { return uint64(p.cells)<<32 | uint64(p.bytes) }

func unpack(v uint64) position { return position{uint32(v >> 32), uint32(v)} }

// next returns the position after a frame, and where in data its payload lies
// unless that is inline. A payload starts on a cache line and does not wrap.
func (p position) next(size, dataBytes uint32) (_ position, offset uint32) {
	p.cells++
	if size <= inlineBytes {
		return p, 0
	}
	offset = p.bytes & (dataBytes - 1)
	if offset+size > dataBytes {
		p.bytes += dataBytes - offset
		offset = 0
	}
	p.bytes += (size + cellBytes - 1) &^ (cellBytes - 1)
	return p, offset
}

// producer is the sending end of a ring.
type producer struct {
	ring     *ring
	data     []byte
	at       position
	consumed position // as last read: the receiver's line is fetched only when room runs out
}

// put publishes a frame if there is room. payload is at most half of data.
func (p *producer) put(h transport.Header, payload []byte) bool {
	size := uint32(len(payload))
	next, offset := p.at.next(size, uint32(len(p.data)))
	if !p.fits(next) {
		if p.consumed = unpack(p.ring.consumed.Load()); !p.fits(next) {
			return false
		}
	}
	c := &p.ring.cells[p.at.cells%ringCells]
	if size <= inlineBytes {
		copy(c.inline[:], payload)
	} else {
		copy(p.data[offset:], payload)
	}
	c.size, c.header = size, h
	c.stamp.Store(next.cells)
	p.at = next
	return true
}

func (p *producer) fits(next position) bool {
	return next.cells-p.consumed.cells <= ringCells && next.bytes-p.consumed.bytes <= uint32(len(p.data))
}

// consumer is the receiving end of a ring.
type consumer struct {
	ring *ring
	data []byte
	at   position
	from int
}

// peek returns the next frame's cell, or nil if it has not been published.
func (c *consumer) peek() *cell {
	next := &c.ring.cells[c.at.cells%ringCells]
	if next.stamp.Load() != c.at.cells+1 {
		return nil
	}
	return next
}

func (c *consumer) payload(of *cell) []byte {
	if of.size <= inlineBytes {
		return of.inline[:of.size]
	}
	_, offset := c.at.next(of.size, uint32(len(c.data)))
	return c.data[offset : offset+of.size]
}

// drop moves past the frame that peek returned, and reports whether the sender
// has to be woken. Cells alone are handed back a quarter of the ring at a time.
func (c *consumer) drop(of *cell) (wake bool) {
	inline := of.size <= inlineBytes
	c.at, _ = c.at.next(of.size, uint32(len(c.data)))
	if inline && c.at.cells%(ringCells/4) != 0 {
		return false
	}
	c.ring.consumed.Store(c.at.pack())
	return c.ring.starved.Load() && c.ring.starved.Swap(false)
}
