package host

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/gorun-hpc/gorun/gpu"
	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/repack"
	"github.com/gorun-hpc/gorun/transport"
)

// Packs implements transport.Packer.
func (s *Staging) Packs() {}

// A packer is what staging needs for strided device buffers. Its kernel works straight
// on pinned lanes, which have the same addresses on the device as on the host. A kernel
// cannot reach a pageable lane, so there the bytes stop over in device memory.
type packer struct {
	env    transport.Env
	device *cuda.Device
	kernel *repack.Kernel
	// stopover is a chunk for each of the two streams, whose order keeps its uses apart.
	stopover cuda.Ptr

	loading, allocating errand
}

// ready reports whether the kernel can be used. If not, Env.Wake will be called.
func (p *packer) ready() (bool, error) { return p.loading.poll(p.env, p.kernel.Load) }

// readyForPageable is ready for the stopover.
func (p *packer) readyForPageable() (bool, error) {
	return p.allocating.poll(p.env, func() error {
		base, err := (*gpu.Device)(p.device).Alloc(laneBytes)
		if err != nil {
			return fmt.Errorf("packing without pinned memory: %w", err)
		}
		p.stopover = cuda.Ptr(base)
		return nil
	})
}

func (p *packer) close() (err error) {
	p.loading.running.Wait()
	p.allocating.running.Wait()
	if p.stopover != 0 {
		err = (*gpu.Device)(p.device).Free(gpu.Ptr(p.stopover))
	}
	return errors.Join(err, p.kernel.Close())
}

// pack queues a copy of src to a lane's memory.
func (p *pipe) pack(dst []byte, src transport.Buffer) error {
	packer := &p.staging.packer
	if p.lane.pinned {
		return packer.kernel.Copy(p.stream, packedAt(cuda.Ptr(elem.AddressOf(dst)), len(dst)), sideOf(src))
	}
	var err error
	for lo, stop := 0, packer.stopover; lo < len(dst) && err == nil; lo += chunkBytes {
		hi := min(lo+chunkBytes, len(dst))
		if err = packer.kernel.Copy(p.stream, packedAt(stop, hi-lo), sideOf(src.Sub(lo, hi))); err == nil {
			err = p.driver.CopyToPinned(p.context, dst[lo:hi], stop, p.stream)
		}
	}
	return err
}

// unpack queues a copy of a lane's memory to dst.
func (p *pipe) unpack(dst transport.Buffer, src []byte) error {
	packer := &p.staging.packer
	if p.lane.pinned {
		return packer.kernel.Copy(p.stream, sideOf(dst), packedAt(cuda.Ptr(elem.AddressOf(src)), len(src)))
	}
	var err error
	for lo, stop := 0, packer.stopover+chunkBytes; lo < len(src) && err == nil; lo += chunkBytes {
		hi := min(lo+chunkBytes, len(src))
		if err = p.driver.CopyFromPinned(p.context, stop, src[lo:hi], p.stream); err == nil {
			err = packer.kernel.Copy(p.stream, sideOf(dst.Sub(lo, hi)), packedAt(stop, hi-lo))
		}
	}
	return err
}

func sideOf(b transport.Buffer) repack.Side {
	return repack.Side{First: cuda.Ptr(b.Device()), Layout: b.Layout()}
}

func packedAt(p cuda.Ptr, size int) repack.Side {
	return repack.Side{First: p, Layout: transport.Layout{Size: size}}
}

// An errand is run off the progress path, until it has once succeeded.
type errand struct {
	running sync.WaitGroup
	started bool
	ended   atomic.Bool
	err     error
}

// poll reports whether the errand has succeeded, and starts it if need be. A failure
// goes to one caller, and the next tries again.
func (e *errand) poll(env transport.Env, run func() error) (bool, error) {
	if !e.started {
		e.started = true
		e.running.Go(func() {
			e.err = run()
			e.ended.Store(true)
			env.Wake()
		})
	}
	if !e.ended.Load() {
		return false, nil
	}
	if e.err != nil {
		e.started = false
		e.ended.Store(false)
	}
	return e.err == nil, e.err
}
