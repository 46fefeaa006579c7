// Package kernels reduces device buffers with gorun's own kernels. Their PTX is
// committed, so a build needs no CUDA toolkit.
package kernels

import (
	_ "embed"
	"errors"
	"fmt"
	"sync"

	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/elem"
)

// A driver reads PTX from its own CUDA release or an older one, so generate with
// the oldest that gorun supports: 12.2.
//go:generate nvcc --ptx --gpu-architecture=compute_75 --std=c++17 --fmad=false --ftz=false --prec-div=true --output-file reduce.ptx reduce.cu

//go:embed reduce.ptx
var reducePTX string

// MaxBuffers is the most sources, and the most destinations, of one Reduce.
const MaxBuffers = 64

var errClosed = errors.New("the reduction kernels are closed")

// Set is the kernels, loaded on one device. It is safe for concurrent use, Close aside.
type Set struct {
	driver  cuda.Driver
	context cuda.Context

	mu        sync.Mutex
	module    cuda.Module // 0 once closed
	functions map[kernel]cuda.Function
	params    [jobBytes]byte // here because a buffer on the stack would escape
}

// Load compiles the kernels for d, or finds them in the driver's cache.
func Load(d *cuda.Device) (*Set, error) {
	module, err := d.Driver().LoadModule(d.Context(), reducePTX)
	if err != nil {
		return nil, fmt.Errorf("loading the reduction kernels: %w", err)
	}
	return &Set{driver: d.Driver(), context: d.Context(), module: module, functions: make(map[kernel]cuda.Function)}, nil
}

// Reduce queues one launch on stream, which folds count elements of srcs from
// left to right and stores the result in each of dsts. A destination may equal a
// source, but must not overlap one otherwise. Pointers must be aligned as Go
// aligns t; it is fastest when they are all equal modulo 16.
//
// Only the first use of a kernel allocates.
func (s *Set) Reduce(stream cuda.Stream, t elem.Type, op elem.Op, dsts, srcs []cuda.Ptr, count int) error {
	j, err := newJob(t, op, dsts, srcs, count)
	if err != nil || count == 0 {
		return err
	}
	f, err := s.function(j.kernel)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	j.encode(&s.params)
	grid, block := j.shape()
	return s.driver.Launch(s.context, f, grid, block, stream, s.params[:])
}

// Prepared reports whether Reduce has its kernel for op on t loaded.
func (s *Set) Prepared(t elem.Type, op elem.Op) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.functions[kernelFor(t, op)] != 0
}

// Prepare loads that kernel. The driver may wait for all others on the device to
// do so, and meanwhile those already prepared can be used.
func (s *Set) Prepare(t elem.Type, op elem.Op) error {
	_, err := s.function(kernelFor(t, op))
	return err
}

// function finds a kernel on its first use, which is when the driver loads it.
func (s *Set) function(k kernel) (cuda.Function, error) {
	s.mu.Lock()
	module, f := s.module, s.functions[k]
	s.mu.Unlock()
	if module == 0 {
		return 0, errClosed
	}
	if f != 0 {
		return f, nil
	}
	f, err := s.driver.Function(s.context, module, k.String())
	if err != nil {
		return 0, fmt.Errorf("kernel %v: %w", k, err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.functions[k] = f
	return f, nil
}

// Close unloads the kernels, whose launches must have finished. A second Close
// does nothing.
func (s *Set) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	module := s.module
	if module == 0 {
		return nil
	}
	s.module = 0
	return s.driver.UnloadModule(s.context, module)
}
