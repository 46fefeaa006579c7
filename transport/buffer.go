package transport

import (
	"unsafe"

	"github.com/gorun-hpc/gorun/gpu"
)

// Buffer is a run of bytes in host or device memory. A transport sees a device
// buffer only after the engine has checked its bounds and the work queued on
// its stream has finished; a [Follower] sees it sooner.
type Buffer struct {
	// Invariant: host is nil, or the start of a slice of size bytes. The slice
	// itself would make Buffer too large for the compiler to keep in registers.
	host   *byte
	device gpu.Ptr
	size   int
}

// HostBuffer returns the Buffer that is b.
func HostBuffer(b []byte) Buffer { return Buffer{host: unsafe.SliceData(b), size: len(b)} }

// DeviceBuffer returns the Buffer of size bytes at p, which is not null.
func DeviceBuffer(p gpu.Ptr, size int) Buffer { return Buffer{device: p, size: size} }

// Len returns the size of b in bytes.
func (b Buffer) Len() int { return b.size }

// OnDevice reports whether b is in device memory.
func (b Buffer) OnDevice() bool { return b.device != 0 }

// Host returns the bytes of a host buffer, and nil for a device buffer.
func (b Buffer) Host() []byte {
	if b.host == nil {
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
	if b.OnDevice() {
		return DeviceBuffer(b.device+gpu.Ptr(lo), hi-lo)
	}
	return HostBuffer(b.Host()[lo:hi])
}

// Packer is implemented by a Mover, an Offload or a Stager that takes buffers with
// gaps. No other is given one, or a collective in which any rank has one.
type Packer interface {
	Transport
	Packs()
}
