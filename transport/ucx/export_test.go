package ucx

import (
	"github.com/gorun-hpc/gorun/internal/reach"
	"github.com/gorun-hpc/gorun/internal/ucx"
	"github.com/gorun-hpc/gorun/transport"
)

// WithSysfs returns o with a folder that stands for /sys.
func (o Options) WithSysfs(path string) Options {
	o.sysfs = path
	return o
}

// Devices returns what UCX_NET_DEVICES is set to for the given interfaces.
func Devices(root string, interfaces []string) ([]string, error) {
	return sysfs(root).devices(reach.Scope{Interfaces: interfaces})
}

// Quiet reports whether all that was sent through made has left.
func Quiet(made transport.Transport) bool {
	t := made.(*Transport)
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.worker.Quiet()
}

// Wrap puts something between made and its worker.
func Wrap(made transport.Transport, wrap func(ucx.Worker) ucx.Worker) {
	t := made.(*Transport)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.worker = wrap(t.worker)
}

// WithCUDA reports whether made may give UCX device buffers.
func WithCUDA(made transport.Transport) bool { return made.(*Transport).withCUDA }
