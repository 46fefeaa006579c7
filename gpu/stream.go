package gpu

import (
	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/errs"
)

// Stream is a queue of work that a device runs in order: a CUstream, from
// NewStream or from another library. Stream 0 is the legacy default stream.
type Stream uintptr

// NewStream returns a stream whose work is not ordered with stream 0's.
func (d *Device) NewStream() (Stream, error) {
	s, err := d.driver().NewStream(d.context())
	return Stream(s), named("NewStream", err)
}

// DestroyStream releases s, which must not be used again. Work that is already
// queued still runs.
func (d *Device) DestroyStream(s Stream) error {
	if s == 0 {
		return named("DestroyStream", errs.Invalidf("stream 0 cannot be destroyed"))
	}
	return named("DestroyStream", d.driver().DestroyStream(d.context(), cuda.Stream(s)))
}

// Sync waits for the work queued on s. A kernel's crash is reported here or by
// another later call; CUDA then fails every call until the process ends.
func (d *Device) Sync(s Stream) error {
	return named("Sync", d.driver().SyncStream(d.context(), cuda.Stream(s)))
}
