// Package repack copies on the GPU from any layout to any other, in one launch. Its
// PTX is committed, so a build needs no CUDA toolkit.
package repack

import (
	_ "embed"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/errs"
	"github.com/gorun-hpc/gorun/internal/layout"
)

// A driver reads PTX from its own CUDA release or an older one, so generate with
// the oldest that gorun supports: 12.2.
//go:generate nvcc --ptx --gpu-architecture=compute_75 --std=c++17 --output-file repack.ptx repack.cu

//go:embed repack.ptx
var repackPTX string

const (
	maxWidth     = 16 // the widest access that a thread can make
	blockThreads = 256
	maxBlocks    = 1 << 16 // beyond this, threads loop
	jobBytes     = 2*7*8 + 2*8
)

var errNotLoaded = errors.New("the packing kernel is not loaded")

// Side is one side of a copy: bytes that a kernel can address, which those in
// pinned host memory are too.
type Side struct {
	First cuda.Ptr
	layout.Layout
}

// Kernel is the kernel on one device. It is safe for concurrent use, Close aside.
type Kernel struct {
	device  *cuda.Device
	loading sync.Mutex
	code    atomic.Pointer[code]
}

// code is the outcome of a Load.
type code struct {
	module   cuda.Module
	function cuda.Function
	err      error
}

// New leaves the driver alone.
func New(d *cuda.Device) *Kernel {
	k := &Kernel{device: d}
	k.code.Store(&code{err: errNotLoaded})
	return k
}

// Loaded reports whether Load has succeeded. It never waits.
func (k *Kernel) Loaded() bool { return k.code.Load().err == nil }

// Load compiles the kernel, or finds it in the driver's cache, unless it is loaded.
// The driver may wait for the GPU, so this must not be called on the progress path.
func (k *Kernel) Load() error {
	k.loading.Lock()
	defer k.loading.Unlock()
	if k.Loaded() {
		return nil
	}
	c, driver, context := new(code), k.device.Driver(), k.device.Context()
	if err := k.device.Synchronize(func() (err error) {
		if c.module, err = driver.LoadModule(context, repackPTX); err != nil {
			return err
		}
		if c.function, err = driver.Function(context, c.module, "repack"); err != nil {
			return errors.Join(err, driver.UnloadModule(context, c.module))
		}
		return nil
	}); err != nil {
		c.err = fmt.Errorf("loading the packing kernel: %w", err)
	}
	k.code.Store(c)
	return c.err
}

// Copy queues a copy on stream between sides that share no byte. It touches no gap.
// If Load has failed, so does Copy, with the same error.
func (k *Kernel) Copy(stream cuda.Stream, dst, src Side) error {
	c := k.code.Load()
	switch {
	case dst.Size != src.Size:
		return errs.Invalidf("a copy of %d bytes to %d", src.Size, dst.Size)
	case c.err != nil || dst.Size == 0:
		return c.err
	}
	width := widthOf(dst, src)
	units := dst.Size / width
	job := appendWords(src.appendTo(dst.appendTo(make([]byte, 0, jobBytes), width), width), units, width)
	grid := cuda.Dim{X: min((units+blockThreads-1)/blockThreads, maxBlocks), Y: 1, Z: 1}
	return k.device.Driver().Launch(k.device.Context(), c.function, grid, cuda.Dim{X: blockThreads, Y: 1, Z: 1}, stream, job)
}

// widthOf returns the widest access that is aligned, and within a run, everywhere.
func widthOf(sides ...Side) int {
	all := maxWidth
	for _, s := range sides {
		all |= int(s.First) | s.Size | s.Skip | s.Run | s.RowStride | s.PlaneStride
	}
	return all & -all
}

// appendTo appends s as a Side of repack.cu.
func (s Side) appendTo(job []byte, width int) []byte {
	pattern := s.Layout
	pattern.Skip = 0
	return appendWords(job, int(s.First), s.Skip/width, s.Run/width, s.Rows, s.RowStride, s.PlaneStride, pattern.Offset(s.Skip))
}

func appendWords(b []byte, words ...int) []byte {
	for _, word := range words {
		b = binary.LittleEndian.AppendUint64(b, uint64(word))
	}
	return b
}

// Close unloads the kernel, whose launches must have finished. A second Close does nothing.
func (k *Kernel) Close() error {
	c := k.code.Swap(&code{err: errNotLoaded})
	if c.err != nil {
		return nil
	}
	return k.device.Synchronize(func() error { return k.device.Driver().UnloadModule(k.device.Context(), c.module) })
}
