package collective

import (
	"math"

	"github.com/gorun-hpc/gorun/gpu"
	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/engine"
	"github.com/gorun-hpc/gorun/internal/errs"
	"github.com/gorun-hpc/gorun/transport"
)

// Element is the set of types that a Buffer can hold: bool, every integer,
// floating-point and complex type, types defined from those, Float16, BFloat16 and [Loc].
type Element = elem.Element

// Float16 is an IEEE 754 half-precision number. Its field Bits is the bit
// pattern, and its method Float32 returns the value.
type Float16 = elem.Float16

// BFloat16 is the upper half of a float32. Its field Bits is the bit pattern,
// and its method Float32 returns the value.
type BFloat16 = elem.BFloat16

// NewFloat16 rounds f to the nearest Float16.
func NewFloat16(f float32) Float16 { return elem.NewFloat16(f) }

// NewBFloat16 rounds f to the nearest BFloat16.
func NewBFloat16(f float32) BFloat16 { return elem.NewBFloat16(f) }

// Buffer refers to elements in host or device memory. The zero Buffer is empty.
// One that was badly made gives ErrInvalid when it is used.
type Buffer struct {
	data engine.Buffer
	err  error
}

// Slice returns the Buffer that is s.
func Slice[T Element](s []T) Buffer {
	return Buffer{data: engine.Buffer{Buffer: transport.HostBuffer(elem.Bytes(s)), Type: elem.TypeOf[T]()}}
}

// Value returns the Buffer whose one element is *p.
func Value[T Element](p *T) Buffer {
	if p == nil {
		return invalidBuffer("Value of a nil pointer")
	}
	return Slice(elem.One(p))
}

// Device returns the Buffer of n elements at p, which may come from package gpu
// or from any other library. They must lie within one allocation, or within mapped
// pieces of one reservation.
func Device[T Element](p gpu.Ptr, n int) Buffer {
	t := elem.TypeOf[T]()
	switch {
	case n < 0 || n > math.MaxInt/t.Size():
		return invalidBuffer("Device with a length of %d", n)
	case n == 0:
		return Slice[T](nil)
	case p == 0:
		return invalidBuffer("Device with a null pointer and a length of %d", n)
	case p%gpu.Ptr(t.Align()) != 0:
		return invalidBuffer("Device with the pointer %#x, which is not aligned for %v", uintptr(p), t)
	}
	return Buffer{data: engine.Buffer{Buffer: transport.DeviceBuffer(p, n*t.Size()), Type: t}}
}

func invalidBuffer(format string, args ...any) Buffer {
	return Buffer{err: errs.Invalidf("buffer made by "+format, args...)}
}

// Len returns the number of elements in b. Gaps do not count, here or in Sub.
func (b Buffer) Len() int { return b.data.Type.Count(b.data.Len()) }

// Sub returns elements [lo, hi) of b.
func (b Buffer) Sub(lo, hi int) Buffer {
	switch {
	case b.err != nil:
	case lo < 0 || hi < lo || hi > b.Len():
		return invalidBuffer("Sub(%d, %d) of %d elements", lo, hi, b.Len())
	case lo == hi:
		b.data.Buffer = transport.Buffer{}
	default:
		size := b.data.Type.Size()
		b.data.Buffer = b.data.Sub(lo*size, hi*size)
	}
	return b
}

// On returns b with the stream whose queued work an operation has to wait for.
// The default is stream 0. Host buffers have no use for it.
func (b Buffer) On(s gpu.Stream) Buffer {
	b.data.Stream = cuda.Stream(s)
	return b
}
