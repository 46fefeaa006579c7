package cudasim

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/cuda/ptx"
)

type module map[string]ptx.Signature

type kernel struct {
	module    cuda.Module
	name      string
	signature ptx.Signature
}

// Launch is what a kernel's twin is given.
type Launch struct {
	Grid, Block cuda.Dim
	Params      []byte
	context     *context
}

// Define gives the PTX entry with this name a twin in Go, which does the work of
// the whole grid. A twin may block, and holds up only its stream. Its error is a
// crash on the device: a fault, after which every call of the process fails.
func (m *Machine) Define(name string, twin func(*Launch) error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.twins[name] = twin
}

// Memory returns the bytes at ptr. They must lie in one pinned block, or in one
// allocation or mapping on the launch's device, in any context: a kernel cannot
// follow a raw pointer to another device.
func (l *Launch) Memory(ptr cuda.Ptr, bytes int) ([]byte, error) {
	p := l.context.process
	p.machine.mu.Lock()
	defer p.machine.mu.Unlock()
	r, memory, ok := p.resolve(span{ptr, bytes})
	if !ok || r.kind != pinnedMemory && r.window.context.device != l.context.device {
		return nil, fmt.Errorf("%w: %d bytes at %#x are out of reach", cuda.ErrIllegalAddress, bytes, ptr)
	}
	return memory, nil
}

// LoadModule implements cuda.Kernels. It reads only the signatures of kernels.
func (p *Process) LoadModule(handle cuda.Context, text string) (cuda.Module, error) {
	entries := ptx.Entries(text)
	return query(p, "cuModuleLoadDataEx", handle, func(c *context) (cuda.Module, error) {
		if !strings.Contains(text, ".version") {
			return 0, cuda.ErrInvalidImage
		}
		m := cuda.Module(p.machine.newHandle())
		c.modules[m] = entries
		return m, nil
	})
}

// UnloadModule implements cuda.Kernels.
func (p *Process) UnloadModule(handle cuda.Context, m cuda.Module) error {
	return p.call("cuModuleUnload", handle, func(c *context) error {
		_, err := find(c, c.modules, m)
		delete(c.modules, m)
		maps.DeleteFunc(c.kernels, func(_ cuda.Function, k *kernel) bool { return k.module == m })
		return err
	})
}

// Function implements cuda.Kernels.
func (p *Process) Function(handle cuda.Context, m cuda.Module, name string) (cuda.Function, error) {
	return query(p, "cuModuleGetFunction", handle, func(c *context) (cuda.Function, error) {
		entries, err := find(c, c.modules, m)
		if err != nil {
			return 0, err
		}
		signature, ok := entries[name]
		if !ok {
			return 0, cuda.ErrNotFound
		}
		f := cuda.Function(p.machine.newHandle())
		c.kernels[f] = &kernel{m, name, signature}
		return f, nil
	})
}

// Launch implements cuda.Kernels.
func (p *Process) Launch(handle cuda.Context, f cuda.Function, grid, block cuda.Dim, s cuda.Stream, params []byte) error {
	return p.call("cuLaunchKernel", handle, func(c *context) error {
		k, err := find(c, c.kernels, f)
		if err != nil {
			return err
		}
		twin := p.machine.twins[k.name]
		switch {
		case !cuda.ValidGrid(grid) || !cuda.ValidBlock(block):
			return cuda.ErrInvalidValue
		case len(params) != k.signature.Size():
			return p.machine.fault("%w: %s takes %d bytes of parameters, not %d",
				cuda.ErrInvalidValue, k.name, k.signature.Size(), len(params))
		case twin == nil:
			return p.machine.fault("%w: %s has no twin: see Machine.Define", cuda.ErrNotSupported, k.name)
		}
		launch := &Launch{Grid: grid, Block: block, Params: slices.Clone(params), context: c}
		_, err = c.enqueue(s, work{p.pointedTo(params), func() error {
			if err := twin(launch); err != nil {
				return fmt.Errorf("%s: %w", k.name, err)
			}
			return nil
		}})
		return err
	})
}

// pointedTo guesses the memory that a kernel will use as a conservative
// collector would: any word of its parameters may be a pointer.
func (p *Process) pointedTo(params []byte) []*region {
	var regions []*region
	for ; len(params) >= 8; params = params[8:] {
		if r, ok := p.regions.containing(cuda.Ptr(binary.NativeEndian.Uint64(params))); ok {
			regions = append(regions, r)
		}
	}
	return regions
}
