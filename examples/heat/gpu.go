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
)

// gpuSlab is a slab that stays in device memory. Its steps only queue work on its stream.
type gpuSlab struct {
	device       *gpu.Device
	stream       gpu.Stream
	width, count int // values in a row, and in all
	module       *gpu.Module
	stencil      *gpu.Kernel
	u, old       gpu.Ptr
	change       gpu.Ptr // the largest in the last step
}

// load readies the stream, the kernel and the memory. Call close even if it fails.
func (s *gpuSlab) load(initial []float64) (err error) {
	if s.stream, err = s.device.NewStream(); err != nil {
		return err
	}
	if s.module, err = s.device.LoadPTX(stencilPTX); err != nil {
		return err
	}
	if s.stencil, err = s.module.Kernel("stencil"); err != nil {
		return err
	}
	for _, p := range []*gpu.Ptr{&s.u, &s.old} {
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
	return collective.Device[float64](s.u, s.count).On(s.stream)
}

func (s *gpuSlab) values() ([]float64, error) {
	if err := s.device.Sync(s.stream); err != nil {
		return nil, err
	}
	u := make([]float64, s.count)
	return u, gpu.Download(s.device, u, s.u)
}

func (s *gpuSlab) begin() error {
	s.u, s.old = s.old, s.u
	return s.device.Fill(s.change, 0, float64Bytes, s.stream)
}

func (s *gpuSlab) update(lo, hi int) error {
	above := gpu.Ptr((lo - 1) * s.width * float64Bytes) // the kernel starts at the row above its first
	blocks := gpu.Dim{X: (s.width + blockThreads - 1) / blockThreads, Y: min(hi-lo, maxBlockRows)}
	return s.stencil.Launch(s.stream, blocks, gpu.Dim{X: blockThreads},
		gpu.Pointer(s.old+above), gpu.Pointer(s.u+above), gpu.Pointer(s.change),
		gpu.Int64(int64(hi-lo)), gpu.Int64(int64(s.width)), gpu.Float64(alpha))
}

func (s *gpuSlab) follow(ctx context.Context, requests []*collective.Request) error {
	for _, r := range requests {
		if err := r.WaitOn(ctx, s.stream); err != nil {
			return err
		}
	}
	return nil
}

func (s *gpuSlab) residual(ctx context.Context, c *collective.Comm) (float64, error) {
	change := collective.Device[float64](s.change, 1).On(s.stream)
	if err := c.Allreduce(ctx, change, change, collective.Max); err != nil {
		return 0, err
	}
	var largest [1]float64
	err := gpu.Download(s.device, largest[:], s.change)
	return largest[0], err
}

func (s *gpuSlab) close() error {
	d := s.device
	err := errors.Join(d.Sync(s.stream), d.Free(s.u), d.Free(s.old), d.Free(s.change))
	if s.stream != 0 {
		err = errors.Join(err, d.DestroyStream(s.stream))
	}
	if s.module != nil {
		err = errors.Join(err, s.module.Close())
	}
	return err
}
