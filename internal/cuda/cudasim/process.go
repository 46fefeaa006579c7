package cudasim

import (
	"fmt"
	"slices"

	"github.com/gorun-hpc/gorun/internal/cuda"
)

// Process is one simulated process's driver.
type Process struct {
	machine  *Machine
	visible  []*device
	contexts map[cuda.Context]*context
	windows  spans[*window]
	regions  spans[*region]
	lastID   cuda.BufferID
	pinned   int64
	running  int   // streams that have a goroutine
	failure  error // fails every later call, once a kernel has crashed or the process has exited
}

var _ cuda.Driver = (*Process)(nil)

type context struct {
	process *Process
	handle  cuda.Context
	device  *device
	ordinal int
	primary bool
	streams map[cuda.Stream]*stream
	events  map[cuda.Event]mark
	modules map[cuda.Module]module
	kernels map[cuda.Function]*kernel
}

// NewProcess starts a process. It sees the given devices in the given order, as
// under CUDA_VISIBLE_DEVICES, or all of them if none is given.
func (m *Machine) NewProcess(visible ...int) *Process {
	p := &Process{machine: m, contexts: make(map[cuda.Context]*context)}
	for _, index := range visible {
		p.visible = append(p.visible, m.devices[index])
	}
	if len(visible) == 0 {
		p.visible = m.devices
	}
	return p
}

// Exit kills p: work that has not started is dropped, its mappings close, and
// its memory goes back to the device once no importer holds it.
func (p *Process) Exit() {
	m := p.machine
	m.mu.Lock()
	defer m.mu.Unlock()
	p.failure = cuda.ErrDeinitialized
	for p.running > 0 {
		m.progressed.Wait()
	}
	for _, r := range slices.Backward(p.regions) {
		p.remove(r)
	}
	for _, c := range p.contexts {
		clear(c.events)
		clear(c.modules)
		c.streams = map[cuda.Stream]*stream{0: c.streams[0]}
	}
}

// Contexts lists the devices on which p has made a context, in order and by the
// machine's numbering.
func (p *Process) Contexts() []int {
	p.machine.mu.Lock()
	defer p.machine.mu.Unlock()
	var indices []int
	for _, c := range p.contexts {
		indices = append(indices, c.device.index)
	}
	slices.Sort(indices)
	return slices.Compact(indices)
}

// Resources counts what a process holds.
type Resources struct {
	Allocations, Streams, Events, Modules, Mappings int
	PinnedBytes                                     int64
}

// Live counts what p has made and not released.
func (p *Process) Live() Resources {
	p.machine.mu.Lock()
	defer p.machine.mu.Unlock()
	live := Resources{PinnedBytes: p.pinned}
	for _, c := range p.contexts {
		live.Streams += len(c.streams) - 1 // the legacy stream is always there
		live.Events += len(c.events)
		live.Modules += len(c.modules)
	}
	for _, r := range p.regions {
		switch r.kind {
		case plainMemory, pooledMemory, managedMemory, reservedMemory:
			live.Allocations++
		case importedMemory:
			live.Mappings++
		}
	}
	return live
}

// DeviceCount implements cuda.Devices.
func (p *Process) DeviceCount() (int, error) { return len(p.visible), nil }

// Identify implements cuda.Devices.
func (p *Process) Identify(ordinal int) (string, cuda.UUID, error) {
	d, err := p.device(ordinal)
	if err != nil {
		return "", cuda.UUID{}, err
	}
	return "Simulated GPU", d.uuid, nil
}

// RetainPrimary implements cuda.Devices.
func (p *Process) RetainPrimary(ordinal int) (cuda.Context, error) {
	d, err := p.device(ordinal)
	if err != nil {
		return 0, err
	}
	p.machine.mu.Lock()
	defer p.machine.mu.Unlock()
	for _, c := range p.contexts {
		if c.device == d && c.primary {
			return c.handle, nil
		}
	}
	c := p.newContext(ordinal)
	c.primary = true
	return c.handle, nil
}

func (p *Process) newContext(ordinal int) *context {
	c := &context{
		process: p,
		handle:  cuda.Context(p.machine.newHandle()),
		device:  p.visible[ordinal],
		ordinal: ordinal,
		streams: map[cuda.Stream]*stream{0: {process: p}},
		events:  make(map[cuda.Event]mark),
		modules: make(map[cuda.Module]module),
		kernels: make(map[cuda.Function]*kernel),
	}
	p.contexts[c.handle] = c
	return c
}

func (p *Process) device(ordinal int) (*device, error) {
	if ordinal < 0 || ordinal >= len(p.visible) {
		return nil, fmt.Errorf("cuDeviceGet: %w", cuda.ErrInvalidDevice)
	}
	return p.visible[ordinal], nil
}

// call runs the body of the named driver function in a context, under the lock.
func (p *Process) call(name string, handle cuda.Context, body func(*context) error) error {
	p.machine.mu.Lock()
	defer p.machine.mu.Unlock()
	var err error
	switch c := p.contexts[handle]; {
	case p.failure != nil:
		err = p.failure
	case c == nil:
		err = cuda.ErrInvalidContext
	default:
		err = body(c)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// query is call for a function with a result.
func query[T any](p *Process, name string, handle cuda.Context, body func(*context) (T, error)) (result T, err error) {
	err = p.call(name, handle, func(c *context) error {
		result, err = body(c)
		return err
	})
	return result, err
}

// find looks a handle up. The real driver may crash on a stale one, so that is a fault.
func find[H ~uintptr, T any](c *context, objects map[H]T, handle H) (T, error) {
	object, ok := objects[handle]
	if !ok {
		return object, c.process.machine.fault("%w: this context has no %T %#x", cuda.ErrInvalidHandle, handle, handle)
	}
	return object, nil
}
