package gpu

import (
	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/errs"
)

// Stream is a queue of work that a device runs in order: a CUstream, from
// NewStream or from another library, in any context.
//
// Stream 0, like CU_STREAM_LEGACY, is the legacy default stream of the context
// that owns the memory in question. That is the primary context for pool and VMM
// memory, and in Sync and Launch. CU_STREAM_PER_THREAD is refused, because
// goroutines move between threads.
type Stream uintptr

// NewStream returns a stream whose work is not ordered with stream 0's.
func (d *Device) NewStream() (Stream, error) {
	s, err := d.driver().NewStream(d.context())
	return Stream(s), named("NewStream", err)
}

// DestroyStream releases s, which must not be used again. Work that is already
// queued still runs.
func (d *Device) DestroyStream(s Stream) error {
	if cuda.Stream(s) <= cuda.PerThreadStream {
		return named("DestroyStream", errs.Invalidf("stream %d cannot be destroyed", s))
	}
	c, err := d.streamContext(cuda.Stream(s))
	if err != nil {
		return named("DestroyStream", err)
	}
	return named("DestroyStream", d.driver().DestroyStream(c, cuda.Stream(s)))
}

// Sync waits for the work queued on s. A kernel's crash is reported here or by
// another later call; CUDA then fails every call until the process ends.
func (d *Device) Sync(s Stream) error {
	c, err := d.streamContext(cuda.Stream(s))
	if err != nil {
		return named("Sync", err)
	}
	return named("Sync", d.driver().SyncStream(c, cuda.Stream(s)))
}

func (d *Device) streamContext(s cuda.Stream) (cuda.Context, error) {
	return d.inner().StreamContext(d.context(), s)
}
