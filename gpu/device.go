// Package gpu gives a program what it needs of an NVIDIA GPU to use gorun:
// memory, streams and PTX kernels. The driver is opened at run time, so one
// binary runs with or without a GPU and a build needs no CUDA toolkit.
//
// A rank gets its device from Comm.GPU in package collective; Open serves other
// programs. Every function may be called from any goroutine, and leaves the
// thread's current CUDA context as it was, so other CUDA libraries can be used
// alongside. As in CUDA, freeing memory and loading or unloading code wait for the
// device's running kernels, and so for a collective that is in flight on NCCL.
package gpu

import (
	"fmt"

	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/errs"
)

// Errors for errors.Is.
var (
	// ErrNoGPU means that there is no driver or no device, or that the program
	// was built with CGO_ENABLED=0. The error that wraps it says which.
	ErrNoGPU = cuda.ErrNoGPU
	// ErrInvalid means that an argument was refused and nothing was done. It is
	// the same error as collective.ErrInvalid.
	ErrInvalid = errs.ErrInvalid
	// ErrOutOfMemory means that the device has too little memory free.
	ErrOutOfMemory error = cuda.ErrOutOfMemory
)

// Device is a GPU with its primary context, the one that the CUDA runtime uses.
// The context lasts until the process ends, so there is nothing to close.
type Device cuda.Device

// Count returns the number of GPUs that this process sees: 0 without a driver.
// It creates no context.
func Count() int {
	driver, err := cuda.System()
	if err != nil {
		return 0
	}
	count, err := driver.DeviceCount()
	if err != nil {
		return 0
	}
	return count
}

// Open returns the GPU with the given ordinal, from 0 to Count()-1. It creates a
// context on that GPU and on no other.
func Open(ordinal int) (*Device, error) {
	driver, err := cuda.System()
	if err != nil {
		return nil, named("Open", err)
	}
	d, err := cuda.Open(driver, ordinal)
	return (*Device)(d), named("Open", err)
}

// Ordinal returns d's number in this process, which CUDA_VISIBLE_DEVICES affects.
func (d *Device) Ordinal() int { return d.inner().Ordinal() }

// Name returns d's model, such as "NVIDIA H100 80GB HBM3".
func (d *Device) Name() string { return d.inner().Name() }

// UUID returns d's identity, which is the same in every process.
func (d *Device) UUID() UUID { return UUID(d.inner().UUID()) }

// UUID identifies a GPU, or a MIG instance of one.
type UUID [16]byte

// String formats u as nvidia-smi formats a GPU's.
func (u UUID) String() string {
	return fmt.Sprintf("GPU-%x-%x-%x-%x-%x", u[:4], u[4:6], u[6:8], u[8:10], u[10:])
}

func (d *Device) inner() *cuda.Device   { return (*cuda.Device)(d) }
func (d *Device) driver() cuda.Driver   { return d.inner().Driver() }
func (d *Device) context() cuda.Context { return d.inner().Context() }

// named puts the name of the call before err, if there is one.
func named(call string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("gpu.%s: %w", call, err)
}
