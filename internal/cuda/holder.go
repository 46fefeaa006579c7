package cuda

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync"
)

// A Holder is a part of the library that keeps device or pinned memory. Its
// methods may be called from any goroutine, also while it is being removed.
type Holder interface {
	// Trim returns once all that is not in use has been given back. It may wait
	// for the GPU and for peers.
	Trim()
	// Holds says what is kept, as in "staging on rank 1 has pinned 4MiB", or
	// returns "" for nothing.
	Holds() string
}

// A Sharer is a Holder that lets other processes map this process's allocations.
type Sharer interface {
	Holder
	// Unshare returns once no live process has the allocation mapped through
	// this Sharer.
	Unshare(id BufferID)
}

// holders maps each Holder to its Driver. The Driver stands for the process, so
// a pointer is unshared whichever Device value frees it.
var holders sync.Map

// AddHolder has Unshare and Allocate call h until RemoveHolder.
func (d *Device) AddHolder(h Holder) { holders.Store(h, d.driver) }

// RemoveHolder undoes AddHolder.
func (d *Device) RemoveHolder(h Holder) { holders.Delete(h) }

func (d *Device) holders() iter.Seq[Holder] {
	return func(yield func(Holder) bool) {
		for h, driver := range holders.Range {
			if driver == d.driver && !yield(h.(Holder)) {
				return
			}
		}
	}
}

// Unshare returns once no live process has the allocation mapped.
func (d *Device) Unshare(id BufferID) {
	for h := range d.holders() {
		if s, ok := h.(Sharer); ok {
			s.Unshare(id)
		}
	}
}

// Allocate calls allocate. If that runs out of memory, it trims every Holder and
// tries once more, and a second failure says who holds what. It must not be
// called on the progress path, which trimming may need.
func (d *Device) Allocate(allocate func() error) error {
	err := allocate()
	if !errors.Is(err, ErrOutOfMemory) {
		return err
	}
	for h := range d.holders() {
		h.Trim()
	}
	if err = allocate(); !errors.Is(err, ErrOutOfMemory) {
		return err
	}
	return fmt.Errorf("%w (%s)", err, d.account())
}

func (d *Device) account() string {
	var held []string
	for h := range d.holders() {
		if text := h.Holds(); text != "" {
			held = append(held, text)
		}
	}
	if slices.Sort(held); len(held) == 0 {
		held = []string{"gorun holds nothing in this process"}
	}
	if free, total, err := d.driver.MemInfo(d.context); err == nil {
		held = append(held, fmt.Sprintf("all processes together use %d of the GPU's %d MiB", (total-free)>>20, total>>20))
	}
	return strings.Join(held, "; ")
}
