package host

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/gorun/internal/cuda"
)

const (
	chunkBytes = 512 << 10
	laneBytes  = 2 * chunkBytes
)

// A lane is two chunks of host memory: the GPU works on one while the CPU works
// on the other.
type lane struct {
	device *cuda.Device
	memory []byte
	chunks [2]chunk
	pinned bool // it belongs to the pool

	use       use
	idleSince time.Time
}

// A chunk is the CPU's only while no copy to or from it is in flight.
type chunk struct {
	bytes    []byte
	event    cuda.Event
	inFlight bool
}

func newPinnedLane(d *cuda.Device) (*lane, error) {
	memory, err := d.Driver().AllocPinned(d.Context(), laneBytes)
	if err != nil {
		return nil, err
	}
	return (&lane{device: d, memory: memory, pinned: true}).divide()
}

// newPageableLane returns a lane whose copies are slower, and may have finished
// when they return. It is not on the Go heap, since the driver keeps its address.
func newPageableLane(d *cuda.Device, bytesInChunk int) (*lane, error) {
	size := 2 * roundUp(bytesInChunk, page)
	memory, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil, fmt.Errorf("mapping %d bytes for staging: %w", size, err)
	}
	return (&lane{device: d, memory: memory}).divide()
}

func (l *lane) divide() (_ *lane, err error) {
	half := len(l.memory) / 2
	for i := range l.chunks {
		l.chunks[i].bytes = l.memory[i*half:][:half]
		if l.chunks[i].event, err = l.device.Driver().NewEvent(l.device.Context()); err != nil {
			return nil, errors.Join(err, l.free())
		}
	}
	return l, nil
}

// free takes a lane that has no copy in flight. If it is pinned, the driver may
// still wait for other work on the GPU.
func (l *lane) free() (err error) {
	driver, context := l.device.Driver(), l.device.Context()
	for _, c := range l.chunks {
		if c.event != 0 {
			err = errors.Join(err, driver.DestroyEvent(context, c.event))
		}
	}
	if l.pinned {
		return errors.Join(err, driver.FreePinned(context, l.memory))
	}
	return errors.Join(err, unix.Munmap(l.memory))
}
