package collective

import (
	"sync"

	"github.com/gorun-hpc/gorun/gpu"
	"github.com/gorun-hpc/gorun/internal/bootstrap"
	"github.com/gorun-hpc/gorun/internal/engine"
)

// Comm is a communicator: one rank's handle on a group of ranks. It is safe for
// concurrent use.
type Comm struct {
	group  *engine.Group
	size   int
	engine *engine.Engine
	job    bootstrap.Job
	gpu    *engine.GPU

	afterClose func()
	closeOnce  sync.Once
}

// Rank returns this rank's number, from 0 to Size()-1.
func (c *Comm) Rank() int { return c.group.Rank() }

// Size returns the number of ranks.
func (c *Comm) Size() int { return c.size }

// LocalRank returns this rank's number among those on its machine.
func (c *Comm) LocalRank() int { return c.job.LocalRank() }

// LocalSize returns the number of ranks on this machine.
func (c *Comm) LocalSize() int { return c.job.LocalSize() }

// GPU returns this rank's device, opening it on first use. Without one, the
// error matches gpu.ErrNoGPU and says why.
//
// A rank uses a single device. It is the one dealt to it (see [WithGPUs]), unless
// the rank has already communicated from a buffer on another.
func (c *Comm) GPU() (*gpu.Device, error) { return c.gpu.Device() }

// Close releases everything that c holds, without waiting for other ranks to
// call it. Messages whose sends have completed are still delivered, and pending
// requests fail with ErrClosed. Later calls do nothing.
//
// A rank that exits without Close counts as having died.
func (c *Comm) Close() (err error) {
	c.closeOnce.Do(func() {
		err = failed("Close", c.engine.Close())
		if c.afterClose != nil {
			c.afterClose()
		}
	})
	return err
}
