package main

import (
	"context"
	_ "embed"
	"errors"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/gpu"
)

//go:generate nvcc --ptx --gpu-architecture=compute_75 --fmad=false --output-file stencil.ptx stencil.cu

//go:embed stencil.ptx
var stencilPTX string

const (
	float64Bytes = 8
	blockThreads = 256 // whole warps, as the kernel requires
	maxBlockRows = 128 // beyond this many rows, each thread takes several

	// stream is the default one, which is also the default of a collective.Buffer.
	stream gpu.Stream = 0
)

// gpuSlab is a slab that stays in device memory.
type gpuSlab struct {
	device      *gpu.Device
	width, rows int // rows does not count the halos
	module      *gpu.Module
	stencil     *gpu.Kernel
	u, next     gpu.Ptr
	change      gpu.Ptr // the largest in the last step
}

// load readies the kernel and the memory. Call close even if it fails.
func (s *gpuSlab) load(initial []float64) (err error) {
	if s.module, err = s.device.LoadPTX(stencilPTX); err != nil {
		return err
	}
	if s.stencil, err = s.module.Kernel("stencil"); err != nil {
		return err
	}
	for _, p := range []*gpu.Ptr{&s.u, &s.next} {
		if *p, err = s.device.Alloc(len(initial) * float64Bytes); err != nil {
			return err
		}
		if err := gpu.Upload(s.device, *p, initial); err != nil {
			return err
		}
	}
	s.change, err = s.device.Alloc(float64Bytes)
	return err
}

func (s *gpuSlab) buffer() collective.Buffer {
	return collective.Device[float64](s.u, (s.rows+2)*s.width)
}

func (s *gpuSlab) values() ([]float64, error) {
	u := make([]float64, s.buffer().Len())
	return u, gpu.Download(s.device, u, s.u)
}

// step only queues its work, and does not wait for it.
func (s *gpuSlab) step() error {
	if err := s.device.Fill(s.change, 0, float64Bytes, stream); err != nil {
		return err
	}
	blocks := gpu.Dim{X: (s.width + blockThreads - 1) / blockThreads, Y: min(s.rows, maxBlockRows)}
	err := s.stencil.Launch(stream, blocks, gpu.Dim{X: blockThreads},
		gpu.Pointer(s.u), gpu.Pointer(s.next), gpu.Pointer(s.change),
		gpu.Int64(int64(s.rows)), gpu.Int64(int64(s.width)), gpu.Float64(alpha))
	s.u, s.next = s.next, s.u
	return err
}

func (s *gpuSlab) residual(ctx context.Context, c *collective.Comm) (float64, error) {
	change := collective.Device[float64](s.change, 1)
	if err := c.Allreduce(ctx, change, change, collective.Max); err != nil {
		return 0, err
	}
	var largest [1]float64
	err := gpu.Download(s.device, largest[:], s.change)
	return largest[0], err
}

func (s *gpuSlab) close() error {
	d := s.device
	err := errors.Join(d.Sync(stream), d.Free(s.u), d.Free(s.next), d.Free(s.change))
	if s.module != nil {
		err = errors.Join(err, s.module.Close())
	}
	return err
}
