package engine

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/gorun-hpc/gorun/gpu"
	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/errs"
)

// GPU is a rank's one device. It is opened on first use, because a context
// takes half a gigabyte. It has a lock of its own, so that messages keep
// moving while the driver starts.
type GPU struct {
	// Load returns the driver.
	Load func() (cuda.Driver, error)
	// Ordinals are dealt to a machine's ranks in turn. Nil stands for all devices.
	Ordinals  []int
	LocalRank int
	// Offload, if set, names the only transport that may run device collectives.
	Offload string

	opening sync.Mutex
	device  atomic.Pointer[cuda.Device]
}

// Device returns the rank's device: the one that its first device buffer was
// on, or if there was none yet, the one dealt to it.
func (g *GPU) Device() (*gpu.Device, error) {
	d, err := g.open(g.dealt)
	return (*gpu.Device)(d), err
}

func (g *GPU) dealt(driver cuda.Driver) (int, error) {
	if len(g.Ordinals) > 0 {
		return g.Ordinals[g.LocalRank%len(g.Ordinals)], nil
	}
	count, err := driver.DeviceCount()
	if err != nil {
		return 0, err
	}
	return g.LocalRank % max(count, 1), nil
}

func (g *GPU) open(choose func(cuda.Driver) (int, error)) (*cuda.Device, error) {
	g.opening.Lock()
	defer g.opening.Unlock()
	if d := g.device.Load(); d != nil {
		return d, nil
	}
	driver, err := g.Load()
	if err != nil {
		return nil, err
	}
	ordinal, err := choose(driver)
	if err != nil {
		return nil, err
	}
	d, err := cuda.Open(driver, ordinal)
	g.device.Store(d)
	return d, err
}

// admit checks that a device buffer lies within one allocation on the rank's
// device, and returns the fence behind the work now queued on its stream.
func (g *GPU) admit(b *Buffer) (fence, error) {
	if !b.OnDevice() {
		return fence{}, nil
	}
	return g.admitDevice(b)
}

func (g *GPU) admitDevice(b *Buffer) (fence, error) {
	d := g.device.Load()
	if d == nil {
		var err error
		d, err = g.open(func(driver cuda.Driver) (int, error) {
			a, err := locate(driver, b)
			return a.Ordinal, err
		})
		if err != nil {
			return fence{}, unusable(b, err)
		}
	}
	c, err := streamContext(d, b)
	if err != nil {
		return fence{}, err
	}
	return newFence(d.Driver(), c, b.Stream)
}

// streamContext checks that b is on d, and returns the context of its stream.
func streamContext(d *cuda.Device, b *Buffer) (cuda.Context, error) {
	a, err := locate(d.Driver(), b)
	if err == nil && a.Ordinal != d.Ordinal() {
		err = fmt.Errorf("it is on GPU %d, and this rank uses GPU %d", a.Ordinal, d.Ordinal())
	}
	if err != nil {
		return 0, unusable(b, err)
	}
	return d.StreamContext(d.Owner(a), b.Stream)
}

// follow holds later work on the stream of b, which has been admitted, back until event.
func (g *GPU) follow(b *Buffer, event cuda.Event) error {
	d := g.device.Load()
	c, err := streamContext(d, b)
	if err != nil {
		return err
	}
	return d.Driver().WaitEvent(c, b.Stream, event)
}

func unusable(b *Buffer, why error) error {
	if errors.Is(why, errs.ErrInvalid) {
		return why
	}
	return errs.Invalidf("device buffer of %d bytes at %#x: %w", b.Span().Len(), uintptr(b.Device()), why)
}

func locate(driver cuda.Driver, b *Buffer) (cuda.Allocation, error) {
	return cuda.Locate(driver, cuda.Ptr(b.Device()), b.Span().Len())
}
