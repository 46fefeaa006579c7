package gpu

import (
	"maps"
	"slices"
	"sync"

	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/cuda/ptx"
	"github.com/gorun-hpc/gorun/internal/errs"
)

// Module is PTX that has been compiled for a device.
type Module struct {
	device     *Device
	signatures map[string]ptx.Signature

	mu     sync.RWMutex // keeps Close from unloading a module that a call is using
	handle cuda.Module  // 0 once closed
}

// LoadPTX compiles text, such as the output of nvcc --ptx, for d. If that
// fails, the error includes the compiler's messages.
func (d *Device) LoadPTX(text string) (*Module, error) {
	signatures := ptx.Entries(text)
	if len(signatures) == 0 {
		return nil, named("LoadPTX", errs.Invalidf("the text %.40q has no .entry", text))
	}
	var handle cuda.Module
	err := d.inner().Synchronize(func() (err error) {
		handle, err = d.driver().LoadModule(d.context(), text)
		return err
	})
	if err != nil {
		return nil, named("LoadPTX", err)
	}
	return &Module{device: d, signatures: signatures, handle: handle}, nil
}

// Kernel returns the kernel with the given name in the PTX. Declare a kernel
// extern "C" to keep C++ from mangling its name.
func (m *Module) Kernel(name string) (*Kernel, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if m.handle == 0 {
		return nil, named("Kernel", errs.Invalidf("the module of %q is closed", name))
	}
	signature, ok := m.signatures[name]
	if !ok {
		return nil, named("Kernel", errs.Invalidf("there is no %q among %q", name, slices.Sorted(maps.Keys(m.signatures))))
	}
	var function cuda.Function
	err := m.device.inner().Synchronize(func() (err error) {
		function, err = m.device.driver().Function(m.device.context(), m.handle, name)
		return err
	})
	if err != nil {
		return nil, named("Kernel", err)
	}
	return &Kernel{module: m, name: name, signature: signature, function: function}, nil
}

// Close unloads m, whose launches must have finished. A second Close does nothing.
func (m *Module) Close() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	handle := m.handle
	if handle == 0 {
		return nil
	}
	m.handle = 0
	d := m.device
	return named("Module.Close", d.inner().Synchronize(func() error { return d.driver().UnloadModule(d.context(), handle) }))
}
