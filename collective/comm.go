package collective

import (
	"sync"

	"github.com/gorun-hpc/gorun/gpu"
	"github.com/gorun-hpc/gorun/internal/engine"
)

// Comm is a communicator: one rank's handle on a group of ranks. It is safe for
// concurrent use. The one that [Init], [Main] and [Run] make is the world.
type Comm struct {
	*endpoint
	group                *engine.Group
	size                 int
	localRank, localSize int

	release   func() error
	closeOnce sync.Once
}

// An endpoint is what the Comms of one rank share.
type endpoint struct {
	engine      *engine.Engine
	gpu         *engine.GPU
	printsStats bool
	derived     census
}

// Rank returns this rank's number, from 0 to Size()-1.
func (c *Comm) Rank() int { return c.group.Rank() }

// Size returns the number of ranks.
func (c *Comm) Size() int { return c.size }

// LocalRank returns this rank's number among c's ranks on its machine.
func (c *Comm) LocalRank() int { return c.localRank }

// LocalSize returns the number of c's ranks on this machine.
func (c *Comm) LocalSize() int { return c.localSize }

// GPU returns this rank's device, opening it on first use. Without one, the
// error matches gpu.ErrNoGPU and says why.
//
// A rank uses a single device for all its Comms. It is the one dealt to it (see
// [WithGPUs]), unless the rank has already communicated from a buffer on another.
func (c *Comm) GPU() (*gpu.Device, error) { return c.gpu.Device() }

// Close releases everything that c holds, without waiting for other ranks to
// call it. Messages whose sends have completed are still delivered, and pending
// requests fail with ErrClosed. Later calls do nothing, and neither does one on
// the nil Comm that Split may return.
//
// Closing the world closes all of the rank's Comms; closing another leaves those
// made from it open. A rank that exits without closing the world counts as having died.
func (c *Comm) Close() (err error) {
	if c != nil {
		c.closeOnce.Do(func() { err = failed("Close", c.release()) })
	}
	return err
}
