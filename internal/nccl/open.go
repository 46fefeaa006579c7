package nccl

import (
	"errors"
	"sync"

	"github.com/gorun-hpc/gorun/internal/cuda"
)

// A Provider is a driver in a test that brings its own Library.
type Provider interface {
	cuda.Driver
	NCCL() Library
}

// Open returns the Library that works on driver. For the machine's driver that
// is libnccl, which it loads once. No other driver gets the real library, which
// would crash on its handles.
func Open(driver cuda.Driver) (Library, error) {
	if p, ok := driver.(Provider); ok {
		return p.NCCL(), nil
	}
	if system, _ := cuda.System(); driver != system {
		return nil, errors.New("the simulated driver has no NCCL")
	}
	return loadOnce()
}

var loadOnce = sync.OnceValues(func() (Library, error) { return load("libnccl.so.2") })
