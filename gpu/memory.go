package gpu

import (
	"fmt"

	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/errs"
)

// Ptr is an address in device memory: a CUdeviceptr, from Alloc or from another
// library. Add a number of bytes to point inside an allocation.
type Ptr uintptr

// Alloc returns device memory that is aligned for any type and is not zeroed.
// For 0 bytes it returns the Ptr 0, which Free accepts.
//
// If the device is full, the library first gives back what it holds and is not
// using. If that is too little, the error matches ErrOutOfMemory and says who
// holds what.
func (d *Device) Alloc(bytes int) (Ptr, error) {
	if bytes < 0 {
		return 0, named("Alloc", errs.Invalidf("the size is %d bytes", bytes))
	}
	if bytes == 0 {
		return 0, nil
	}
	var p cuda.Ptr
	err := d.inner().Allocate(func() (err error) {
		p, err = d.driver().Alloc(d.context(), bytes)
		return err
	})
	if err != nil {
		return 0, fmt.Errorf("gpu.Alloc: %d bytes on GPU %d: %w", bytes, d.Ordinal(), err)
	}
	return Ptr(p), nil
}

// Free releases the allocation that starts at p. No queued work or unfinished
// request may still use it. Ranks that have it mapped close their mappings
// first, so the memory really does go back to the device.
//
// It also takes memory from another context, from a pool or from
// cuMemAllocManaged, but not what was mapped with cuMemMap.
func (d *Device) Free(p Ptr) error {
	if p == 0 {
		return nil
	}
	a, err := d.locate(p, 0)
	if err != nil {
		return named("Free", err)
	}
	if a.Reserved {
		return named("Free", errs.Invalidf("%#x was mapped with cuMemMap, and only the code that mapped it can release it", p))
	}
	if a.Base != cuda.Ptr(p) {
		return named("Free", errs.Invalidf("%#x is %d bytes past the start of its allocation", p, p-Ptr(a.Base)))
	}
	d.inner().Unshare(a.ID)
	return named("Free", d.inner().Synchronize(func() error { return d.driver().Free(d.owner(a), a.Base) }))
}

// Unshare returns once no other rank has the allocation that holds p mapped.
// Call it before another library frees memory that was used in communication: a
// mapping keeps freed memory from going back to the device.
func (d *Device) Unshare(p Ptr) error {
	if p == 0 {
		return nil
	}
	a, err := d.locate(p, 0)
	if err != nil {
		return named("Unshare", err)
	}
	d.inner().Unshare(a.ID)
	return nil
}

// MemInfo returns the bytes that are free on d, counting every process that uses
// it, and the bytes that it has in all.
func (d *Device) MemInfo() (free, total int64, err error) {
	free, total, err = d.driver().MemInfo(d.context())
	return free, total, named("MemInfo", err)
}

func (d *Device) locate(p Ptr, bytes int) (cuda.Allocation, error) {
	return cuda.Locate(d.driver(), cuda.Ptr(p), bytes)
}

func (d *Device) owner(a cuda.Allocation) cuda.Context { return d.inner().Owner(a) }
