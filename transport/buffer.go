package transport

import (
	"unsafe"

	"github.com/gorun-hpc/gorun/gpu"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/layout"
)

// Buffer is bytes in host or device memory: one run of them, unless it is given to
// a [Packer]. A transport sees a device buffer only after the engine has checked
// its bounds and the work queued on its stream has finished; a [Follower] sees it sooner.
type Buffer struct {
	// Invariant: without a selection, host is nil or the start of a slice of size
	// bytes. The slice itself, or any fifth word, would make Buffer too large for
	// the compiler to keep in registers.
	host      *byte
	device    gpu.Ptr
	size      int
	selection *selection // nil unless there are gaps
}

// A selection is shared by a strided buffer and its parts, so that Sub need not
// allocate. The address of a part's first byte tells where in it the part begins.
type selection struct {
	span   Buffer
	layout Layout
}

// Layout says where the bytes of a [Buffer] lie, relative to the first. Its methods
// Pack(packed, span []byte) and Unpack(span, packed []byte) copy them in host memory,
// and Offset(i int) tells how far byte i is from the first.
type Layout = layout.Layout

// HostBuffer returns the Buffer that is b.
func HostBuffer(b []byte) Buffer { return Buffer{host: unsafe.SliceData(b), size: len(b)} }

// DeviceBuffer returns the Buffer of size bytes at p, which is not null.
func DeviceBuffer(p gpu.Ptr, size int) Buffer { return Buffer{device: p, size: size} }

// Len returns the number of bytes in b, gaps aside.
func (b Buffer) Len() int { return b.size }

// OnDevice reports whether b is in device memory.
func (b Buffer) OnDevice() bool { return b.device != 0 }

// Host returns the bytes of a host buffer, and nil for a device buffer or a strided one.
func (b Buffer) Host() []byte {
	if b.host == nil || b.Strided() {
		return nil
	}
	return unsafe.Slice(b.host, b.size)
}

// Device returns the start of a device buffer, and 0 for a host buffer.
func (b Buffer) Device() gpu.Ptr { return b.device }

// Sub returns bytes [lo, hi) of b. It panics if they are not all in b.
func (b Buffer) Sub(lo, hi int) Buffer {
	if lo < 0 || hi < lo || hi > b.size {
		panic("transport: Sub reaches outside its buffer")
	}
	switch {
	case b.Strided():
		first := b.first()
		return b.selection.part(first+lo, first+hi)
	case b.OnDevice():
		return DeviceBuffer(b.device+gpu.Ptr(lo), hi-lo)
	default:
		return HostBuffer(b.Host()[lo:hi])
	}
}

// Strided reports whether there are gaps between the bytes of b. They are not the
// transport's to write, nor in host memory to read.
func (b Buffer) Strided() bool { return b.selection != nil }

// Layout returns where the bytes of b lie in its Span.
func (b Buffer) Layout() Layout {
	if !b.Strided() {
		return layout.Plain(b.size)
	}
	l := b.selection.layout
	l.Skip, l.Size = l.Skip+b.first(), b.size
	return l
}

// Span returns the one run from the first byte of b to its last, gaps included.
func (b Buffer) Span() Buffer {
	if !b.Strided() {
		return b
	}
	return b.selection.span.Sub(b.offset(), b.offset()+b.Layout().Span())
}

// Select returns the bytes that l picks from b. It panics if b is strided or too short.
func (b Buffer) Select(l Layout) Buffer {
	if b.Strided() {
		panic("transport: Select of a strided buffer")
	}
	if b = b.Sub(0, l.Span()); l.Strided() {
		b.size, b.selection = l.Size, &selection{b, l}
	}
	return b
}

// offset returns how far into the span of its selection b starts.
func (b Buffer) offset() int {
	span := &b.selection.span
	if b.OnDevice() {
		return int(b.device - span.device)
	}
	return int(elem.AddressOf(unsafe.Slice(b.host, 1)) - elem.AddressOf(span.Host()))
}

// first returns how many bytes of its selection come before b.
func (b Buffer) first() int { return layout.Index(&b.selection.layout, b.offset()) }

func (s *selection) part(lo, hi int) Buffer {
	if lo == hi {
		return s.span.Sub(0, 0) // byte lo may not exist
	}
	at := s.layout.Offset(lo)
	b := s.span.Sub(at, at+hi-lo)
	if s.layout.Sub(lo, hi).Strided() {
		b.selection = s
	}
	return b
}

// Packer is implemented by a Mover, an Offload or a Stager that takes buffers with
// gaps. No other is given one, or a collective in which any rank has one.
type Packer interface {
	Transport
	Packs()
}
