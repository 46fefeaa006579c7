package cudatest

import (
	"errors"
	"fmt"
	"sync"

	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/cuda/cudasim"
)

// Foreign is the calls by which other libraries make what gorun must accept and
// never makes itself. Driver.Free releases pool and managed memory.
type Foreign interface {
	// NewContext makes a context that is not the primary one.
	NewContext(ordinal int) (cuda.Context, error)
	DestroyContext(c cuda.Context) error
	// AllocAsync returns pool memory, which may be used once s has got this far.
	AllocAsync(c cuda.Context, bytes int, s cuda.Stream) (cuda.Ptr, error)
	AllocManaged(c cuda.Context, bytes int) (cuda.Ptr, error)

	// Reserve takes addresses, and Map puts memory of c's device behind some of
	// them. All four work in multiples of Granule.
	Reserve(c cuda.Context, bytes int) (cuda.Ptr, error)
	Unreserve(c cuda.Context, p cuda.Ptr, bytes int) error
	Map(c cuda.Context, p cuda.Ptr, bytes int) error
	Unmap(c cuda.Context, p cuda.Ptr, bytes int) error
}

// Granule is the unit of VMM memory.
const Granule = 2 << 20

var _ Foreign = (*cudasim.Process)(nil)

// ForeignOf returns the Foreign of a simulated process or of the real driver.
func ForeignOf(d cuda.Driver) (Foreign, error) {
	if f, ok := d.(Foreign); ok {
		return f, nil
	}
	if system, _ := cuda.System(); d != system {
		return nil, fmt.Errorf("%T is neither the real driver nor a Foreign", d)
	}
	return systemForeign()
}

// Kind is a kind of device memory that only other libraries allocate.
type Kind string

// The kinds of foreign memory.
const (
	Pool         Kind = "pool"
	VMM          Kind = "vmm"
	Managed      Kind = "managed"
	OtherContext Kind = "other-context"
)

// Kinds lists every Kind.
var Kinds = []Kind{Pool, VMM, Managed, OtherContext}

// Alloc returns memory that is ready for use and aligned to 256 bytes, and a
// function that frees it without telling gorun. VMM memory straddles two pieces.
func Alloc(d *cuda.Device, kind Kind, bytes int) (p cuda.Ptr, free func() error, err error) {
	driver, c := d.Driver(), d.Context()
	f, err := ForeignOf(driver)
	if err != nil {
		return 0, nil, err
	}
	switch kind {
	case Pool:
		if p, err = f.AllocAsync(c, bytes, 0); err == nil {
			err = driver.SyncStream(c, 0)
		}
	case VMM:
		return allocAcrossPieces(f, c, bytes)
	case Managed:
		p, err = f.AllocManaged(c, bytes)
	case OtherContext:
		if c, err = SecondContext(d); err == nil {
			p, err = driver.Alloc(c, bytes)
		}
	default:
		err = fmt.Errorf("there is no memory of the kind %q", kind)
	}
	return p, func() error { return driver.Free(c, p) }, err
}

func allocAcrossPieces(f Foreign, c cuda.Context, bytes int) (cuda.Ptr, func() error, error) {
	before := bytes / 2 &^ 255
	size := (bytes - before + Granule - 1) / Granule * Granule
	base, err := f.Reserve(c, 2*size)
	if err != nil {
		return 0, nil, err
	}
	seam := base + cuda.Ptr(size)
	free := func() error {
		return errors.Join(f.Unmap(c, base, size), f.Unmap(c, seam, size), f.Unreserve(c, base, 2*size))
	}
	return seam - cuda.Ptr(before), free, errors.Join(f.Map(c, base, size), f.Map(c, seam, size))
}

type processDevice struct {
	driver  cuda.Driver
	ordinal int
}

var secondContexts = struct {
	sync.Mutex
	of map[processDevice]cuda.Context
}{of: map[processDevice]cuda.Context{}}

// SecondContext returns a context on d that is not the primary one. A process
// makes it once and keeps it, because it costs 500 MiB and 300 ms.
func SecondContext(d *cuda.Device) (cuda.Context, error) {
	secondContexts.Lock()
	defer secondContexts.Unlock()
	key := processDevice{d.Driver(), d.Ordinal()}
	if c, ok := secondContexts.of[key]; ok {
		return c, nil
	}
	f, err := ForeignOf(d.Driver())
	if err != nil {
		return 0, err
	}
	c, err := f.NewContext(d.Ordinal())
	if err == nil {
		secondContexts.of[key] = c
	}
	return c, err
}
