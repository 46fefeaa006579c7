package main

import (
	"context"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/gpu"
	"github.com/gorun-hpc/gorun/internal/cuda"
)

// A gauge reads the driver's count of the memory in use on the job's GPUs. All
// ranks call its methods together, and get the same answer. A nil gauge reads 0.
type gauge struct {
	comm     *collective.Comm
	device   *gpu.Device
	sharers  int   // ranks on this rank's device
	reads    bool  // this rank is the first of them
	baseline int64 // in use when the gauge was made: contexts, and other programs
}

// A footprint is the bytes that communication holds, over all ranks.
type footprint struct {
	extra  int64 // GPU memory beyond the baseline and live buffers, by the driver's count
	mapped int64 // peers' buffers that the library has open
	pinned int64 // host memory that it keeps for staging
}

func newGauge(ctx context.Context, c *collective.Comm) (*gauge, error) {
	device, err := c.GPU()
	if err != nil {
		return nil, err
	}
	mine := device.UUID()
	all := make([]byte, len(mine)*c.Size())
	copy(all[len(mine)*c.Rank():], mine[:])
	if err := c.Allreduce(ctx, collective.Slice(all), collective.Slice(all), collective.Or); err != nil {
		return nil, err
	}
	g := &gauge{comm: c, device: device}
	for rank := range c.Size() {
		if gpu.UUID(all[len(mine)*rank:]) == mine {
			g.reads = g.reads || g.sharers == 0 && rank == c.Rank()
			g.sharers++
		}
	}
	g.baseline, err = g.used(ctx)
	return g, err
}

func (g *gauge) used(ctx context.Context) (int64, error) {
	if g == nil {
		return 0, nil
	}
	// No rank allocates or frees between the barrier and the sum.
	if err := g.comm.Barrier(ctx); err != nil {
		return 0, err
	}
	var used int64
	if g.reads {
		var err error
		if used, err = g.deviceUsed(); err != nil {
			return 0, err
		}
	}
	return collective.AllreduceValue(ctx, g.comm, used, collective.Sum)
}

// deviceUsed asks the driver about this rank's GPU. It needs no other rank.
func (g *gauge) deviceUsed() (int64, error) {
	d := (*cuda.Device)(g.device)
	free, total, err := d.Driver().MemInfo(d.Context())
	return total - free, err
}

// footprint takes the GPU memory that the buffers of all ranks account for.
func (g *gauge) footprint(ctx context.Context, live int64) (footprint, error) {
	if g == nil {
		return footprint{}, nil
	}
	used, err := g.used(ctx)
	if err != nil {
		return footprint{}, err
	}
	stats := g.comm.Stats()
	sums := []int64{stats.IPCCache.Bytes, stats.Pinned.Bytes}
	err = g.comm.Allreduce(ctx, collective.Slice(sums), collective.Slice(sums), collective.Sum)
	return footprint{extra: used - g.baseline - live, mapped: sums[0], pinned: sums[1]}, err
}

func (f footprint) max(g footprint) footprint {
	return footprint{max(f.extra, g.extra), max(f.mapped, g.mapped), max(f.pinned, g.pinned)}
}
