package main

import "github.com/gorun-hpc/gorun/internal/cuda"

// A freeing is a choice of --free. It is blank for a pattern that has no such choice.
type freeing string

const (
	byGorun  freeing = "gorun"
	byDriver freeing = "driver" // behind gorun's back, as another library would
)

var freeings = []freeing{byGorun, byDriver}

func (f freeing) String() string { return string(f) }

func (f freeing) call() string {
	if f == byDriver {
		return "cuMemFree"
	}
	return "Device.Free"
}

func (f freeing) free(r *region) error {
	switch {
	case r.free == nil:
		return nil
	case f == byDriver:
		d := (*cuda.Device)(r.device)
		return d.Driver().Free(d.Context(), cuda.Ptr(r.ptr))
	}
	return r.free()
}
