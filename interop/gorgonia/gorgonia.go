// Package gorgonia lets gorun communicate the memory of gorgonia.org/cu, in the
// order of its streams.
//
// The memory may belong to any context on the rank's GPU. No function here or in
// gorun needs that context to be current, or changes which one is.
package gorgonia

import (
	"unsafe"

	"gorgonia.org/cu"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/gpu"
)

// Buffer returns the Buffer of n elements at p. An operation on it starts after
// the work queued on cu.NoStream in p's context; for another stream, use
//
//	gorgonia.Buffer[float32](p, n).On(gorgonia.Stream(s))
func Buffer[T collective.Element](p cu.DevicePtr, n int) collective.Buffer {
	return collective.Device[T](gpu.Ptr(p), n)
}

// Stream returns s as gorun knows it.
func Stream(s cu.Stream) gpu.Stream {
	// Invariant: the handle is the driver's, and never points to Go memory.
	return gpu.Stream(unsafe.Pointer(s.C()))
}

// Device returns the GPU of c's rank, on which to make its cu context.
func Device(c *collective.Comm) (cu.Device, error) {
	d, err := c.GPU()
	if err != nil {
		return 0, err
	}
	return cu.GetDevice(d.Ordinal())
}

// Free takes the place of cu.MemFree for memory that has been communicated.
// Other ranks close their mappings of it first, so that it really does go back
// to the GPU.
func Free(c *collective.Comm, p cu.DevicePtr) error {
	d, err := c.GPU()
	if err != nil {
		return err
	}
	return d.Free(gpu.Ptr(p))
}
