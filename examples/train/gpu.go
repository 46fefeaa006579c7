package main

import (
	"context"
	_ "embed"
	"errors"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/gpu"
)

//go:generate nvcc --ptx --gpu-architecture=compute_75 --output-file kernels.ptx kernels.cu

//go:embed kernels.ptx
var kernelsPTX string

const (
	float64Bytes = 8
	blockThreads = 128
)

// gpuDevice keeps matrices in GPU memory, and only queues its computations on its stream.
type gpuDevice struct {
	card        *gpu.Device
	stream      gpu.Stream
	module      *gpu.Module
	kernels     map[string]*gpu.Kernel
	allocations []gpu.Ptr
	failure     error
}

func openGPU(card *gpu.Device) *gpuDevice {
	d := &gpuDevice{card: card, kernels: map[string]*gpu.Kernel{}}
	if d.stream, d.failure = card.NewStream(); d.failure == nil {
		d.module, d.failure = card.LoadPTX(kernelsPTX)
	}
	// Loading a kernel can wait for the GPU, so none is left until sums are in flight.
	for _, name := range []string{"forward", "gradient", "backward", "combine"} {
		if d.failure == nil {
			d.kernels[name], d.failure = d.module.Kernel(name)
		}
	}
	return d
}

func (d *gpuDevice) String() string { return "GPU (" + d.card.Name() + ")" }

func (d *gpuDevice) matrix(rows, cols int) matrix {
	m := matrix{rows: rows, cols: cols}
	if d.failure == nil {
		m.ptr, d.failure = d.card.Alloc(m.len() * float64Bytes)
		d.allocations = append(d.allocations, m.ptr)
	}
	return m
}

// buffer names the stream, so that gorun waits for the kernels queued so far.
func (d *gpuDevice) buffer(m matrix) collective.Buffer {
	return collective.Device[float64](m.ptr, m.len()).On(d.stream)
}

func (d *gpuDevice) write(m matrix, values []float64) {
	if d.failure == nil {
		d.failure = gpu.Upload(d.card, m.ptr, values)
	}
}

func (d *gpuDevice) read(m matrix) []float64 {
	values := make([]float64, m.len())
	if d.failure == nil {
		d.failure = errors.Join(d.card.Sync(d.stream), gpu.Download(d.card, values, m.ptr))
	}
	return values
}

func (d *gpuDevice) forward(y, x, w matrix, squash bool) {
	flag := 0
	if squash {
		flag = 1
	}
	d.launch("forward", y, x.arg(), w.arg(), intArg(x.rows), intArg(x.cols), intArg(y.cols), intArg(flag))
}

func (d *gpuDevice) gradient(g, x, delta matrix) {
	d.launch("gradient", g, x.arg(), delta.arg(), intArg(x.rows), intArg(x.cols), intArg(delta.cols))
}

func (d *gpuDevice) backward(before, delta, w, x matrix) {
	d.launch("backward", before, delta.arg(), w.arg(), x.arg(), intArg(x.rows), intArg(x.cols), intArg(delta.cols))
}

func (d *gpuDevice) combine(z matrix, a float64, x matrix, b float64, y matrix) {
	d.launch("combine", z, gpu.Float64(a), x.arg(), gpu.Float64(b), y.arg(), intArg(z.len()))
}

// launch queues a kernel with a thread for each element of result, its first argument.
func (d *gpuDevice) launch(name string, result matrix, rest ...gpu.Arg) {
	if d.failure == nil {
		blocks := gpu.Dim{X: (result.len() + blockThreads - 1) / blockThreads}
		d.failure = d.kernels[name].Launch(d.stream, blocks, gpu.Dim{X: blockThreads}, append([]gpu.Arg{result.arg()}, rest...)...)
	}
}

func (m matrix) arg() gpu.Arg { return gpu.Pointer(m.ptr) }

func intArg(n int) gpu.Arg { return gpu.Int32(int32(n)) }

func (d *gpuDevice) follow(ctx context.Context, r *collective.Request) error {
	return r.WaitOn(ctx, d.stream)
}

func (d *gpuDevice) err() error { return d.failure }

func (d *gpuDevice) close() error {
	err := d.card.Sync(d.stream)
	for _, p := range d.allocations {
		err = errors.Join(err, d.card.Free(p))
	}
	if d.module != nil {
		err = errors.Join(err, d.module.Close())
	}
	if d.stream != 0 {
		err = errors.Join(err, d.card.DestroyStream(d.stream))
	}
	return err
}
