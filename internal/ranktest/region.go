package ranktest

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/gpu"
	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/cuda/cudatest"
	"github.com/gorun-hpc/gorun/internal/elem"
)

// Memory is a kind of memory that buffers are made of.
type Memory string

// The kinds of memory.
const (
	Heap   Memory = "heap"
	Alloc  Memory = "alloc"
	Device Memory = "device"

	Pool         = Memory(cudatest.Pool)
	VMM          = Memory(cudatest.VMM)
	Managed      = Memory(cudatest.Managed)
	OtherContext = Memory(cudatest.OtherContext)
)

// Foreign lists the kinds of device memory that only other libraries allocate.
var Foreign = []Memory{Pool, VMM, Managed, OtherContext}

// A Region is elements in some Memory, between guard bytes.
type Region struct {
	collective.Buffer
	comm        *collective.Comm
	memory      Memory
	front, size int
	host        []byte
	device      *gpu.Device
	base        gpu.Ptr
	freeForeign func() error
	gaps        Gaps
	elemSize    int // set with gaps
}

const guardByte = 0xa5

// NewRegion returns a region that holds content. It starts an odd number of
// elements into its allocation, unless aligned is set.
func NewRegion(c *collective.Comm, memory Memory, t elem.Type, content []byte, aligned bool) (r *Region, err error) {
	r = &Region{comm: c, memory: memory, front: 5 * t.Size(), size: len(content)}
	if aligned {
		r.front = 256
	}
	whole := r.guarded(content)
	switch memory {
	case Heap:
		r.host = whole
	case Alloc:
		r.host, err = collective.Alloc[byte](c, len(whole))
		copy(r.host, whole)
	default:
		if err = r.allocOnDevice(len(whole)); err == nil {
			err = gpu.Upload(r.device, r.base, whole)
		}
	}
	if err != nil {
		return nil, err
	}
	r.Buffer = makers[t](r).Sub(t.Count(r.front), t.Count(r.front+r.size))
	return r, nil
}

func (r *Region) allocOnDevice(size int) (err error) {
	if r.device, err = r.comm.GPU(); err != nil {
		return err
	}
	if r.memory == Device {
		r.base, err = r.device.Alloc(size)
		return err
	}
	base, free, err := cudatest.Alloc((*cuda.Device)(r.device), cudatest.Kind(r.memory), size)
	r.base, r.freeForeign = gpu.Ptr(base), free
	return err
}

func (r *Region) guarded(content []byte) []byte {
	guard := bytes.Repeat([]byte{guardByte}, r.front)
	return slices.Concat(guard, content, guard)
}

// Write replaces what r holds, starting at the end, which a peer that is still
// writing reaches last.
func (r *Region) Write(content []byte) error {
	content = r.gaps.spread(content, r.elemSize)
	if r.device != nil {
		return gpu.Upload(r.device, r.base+gpu.Ptr(r.front), content)
	}
	const piece = 64 << 10
	for hi := len(content); hi > 0; hi -= piece {
		lo := max(hi-piece, 0)
		copy(r.host[r.front+lo:], content[lo:hi])
	}
	return nil
}

// Check returns an error unless r holds want and its guards and gaps are whole.
func (r *Region) Check(want []byte) error {
	got, want := r.host, r.guarded(r.gaps.spread(want, r.elemSize))
	if r.device != nil {
		got = make([]byte, r.size+2*r.front)
		if err := gpu.Download(r.device, got, r.base); err != nil {
			return err
		}
	}
	if bytes.Equal(got, want) {
		return nil
	}
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			return fmt.Errorf("byte %d of %d is %#x, want %#x", i-r.front, r.size, got[i], want[i])
		}
	}
	return fmt.Errorf("the region has %d bytes, want %d", len(got), len(want))
}

// Free releases r.
func (r *Region) Free() error {
	switch r.memory {
	case Heap:
		return nil
	case Alloc:
		return collective.Free(r.comm, r.host)
	case Device:
		return r.device.Free(r.base)
	default:
		return errors.Join(r.device.Unshare(r.base), r.freeForeign())
	}
}

func wholeBuffer[T collective.Element](r *Region) collective.Buffer {
	if r.device != nil {
		return collective.Device[T](r.base, elem.TypeOf[T]().Count(r.size+2*r.front))
	}
	return collective.Slice(elem.View[T](r.host))
}

var makers = map[elem.Type]func(*Region) collective.Buffer{
	elem.TypeBool: wholeBuffer[bool],
	elem.TypeInt8: wholeBuffer[int8], elem.TypeInt16: wholeBuffer[int16],
	elem.TypeInt32: wholeBuffer[int32], elem.TypeInt64: wholeBuffer[int64],
	elem.TypeUint8: wholeBuffer[uint8], elem.TypeUint16: wholeBuffer[uint16],
	elem.TypeUint32: wholeBuffer[uint32], elem.TypeUint64: wholeBuffer[uint64],
	elem.TypeFloat16: wholeBuffer[elem.Float16], elem.TypeBFloat16: wholeBuffer[elem.BFloat16],
	elem.TypeFloat32: wholeBuffer[float32], elem.TypeFloat64: wholeBuffer[float64],
	elem.TypeComplex64: wholeBuffer[complex64], elem.TypeComplex128: wholeBuffer[complex128],
	elem.TypeLocInt32: wholeBuffer[elem.Loc[int32]], elem.TypeLocInt64: wholeBuffer[elem.Loc[int64]],
	elem.TypeLocFloat32: wholeBuffer[elem.Loc[float32]], elem.TypeLocFloat64: wholeBuffer[elem.Loc[float64]],
}

// Pattern returns count elements that depend on seed. Its floats are finite and
// inexact, so that a reduction in the wrong order gives other bits.
func Pattern(t elem.Type, count, seed int) []byte {
	// A prime period is quick to fill, and no protocol's chunk is a multiple of it.
	const period = 1021
	random := rand.New(rand.NewPCG(uint64(seed), uint64(t)))
	number := func() float64 { return (0.5 + random.Float64()) * float64(1-2*random.IntN(2)) }
	tile := make([]byte, min(count, period)*t.Size())
	switch t {
	case elem.TypeBool:
		fill(tile, func() bool { return random.IntN(2) == 0 })
	case elem.TypeFloat16:
		fill(tile, func() elem.Float16 { return elem.NewFloat16(float32(number())) })
	case elem.TypeBFloat16:
		fill(tile, func() elem.BFloat16 { return elem.NewBFloat16(float32(number())) })
	case elem.TypeFloat32, elem.TypeComplex64:
		fill(tile, func() float32 { return float32(number()) })
	case elem.TypeFloat64, elem.TypeComplex128:
		fill(tile, number)
	default:
		fill(tile, func() byte { return byte(random.Uint32()) })
	}
	return bytes.Repeat(tile, count/period+1)[:count*t.Size()]
}

func fill[T collective.Element](b []byte, next func() T) {
	elements := elem.View[T](b)
	for i := range elements {
		elements[i] = next()
	}
}
