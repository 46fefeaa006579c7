package main

import "context"

// granule is the unit in which the driver takes, maps and holds GPU memory.
const granule = 2 << 20

// These are the patterns under which a library that never closes a mapping grows.
var (
	drop = &pattern{
		name: "drop", about: "each step is a halo on new buffers, and all are freed after the last",
		memories: deviceMemories, steps: 25,
		peak:     func(size, steps float64) float64 { return (steps + 1) * 2 * size },
		campaign: func(ctx context.Context, k *campaign) error { return k.drop(ctx, halo) },
	}
	resize = &pattern{
		name: "resize", about: "each step replaces the buffers with ones 2 MiB larger, and runs a halo",
		memories: deviceMemories, steps: 60,
		peak:     func(size, steps float64) float64 { return 2 * (2*size + steps*granule) },
		campaign: func(ctx context.Context, k *campaign) error { return k.resize(ctx, halo) },
	}
)

// warmUp plays p on the first buffers, and returns those and the GPU memory then in
// use, all of which counts as accounted for.
func (k *campaign) warmUp(ctx context.Context, p *pattern) (b *buffers, live int64, err error) {
	if b, err = k.allocate(ctx, 0); err != nil {
		return nil, 0, err
	}
	if err := k.exchange(ctx, p, k.size, b); err != nil {
		return nil, 0, err
	}
	k.elapsed = 0
	held, err := k.rig.gauge.footprint(ctx, 0)
	return b, held.extra, err
}

func (k *campaign) drop(ctx context.Context, p *pattern) error {
	_, live, err := k.warmUp(ctx, p)
	if err != nil {
		return err
	}
	many := make([]*buffers, k.calls)
	for i := range many {
		if many[i], err = k.allocate(ctx, 0); err != nil {
			return err
		}
		if err := k.exchange(ctx, p, k.size, many[i]); err != nil {
			return err
		}
	}
	for _, b := range many {
		if err := k.release(b, k.freeing); err != nil {
			return err
		}
	}
	if err := k.read(ctx, live); err != nil {
		return err
	}
	return k.finish(ctx, live)
}

// resize allocates before it frees, as a growing array must.
func (k *campaign) resize(ctx context.Context, p *pattern) error {
	b, first, err := k.warmUp(ctx, p)
	if err != nil {
		return err
	}
	var live int64
	for step := range k.calls {
		old := b
		if b, err = k.allocate(ctx, step*granule); err != nil {
			return err
		}
		if err := k.release(old, k.freeing); err != nil {
			return err
		}
		if err := k.exchange(ctx, p, k.size, b); err != nil {
			return err
		}
		live = first + int64(step*granule*k.rig.buffersPerRank()*k.rig.comm.Size())
		if err := k.read(ctx, live); err != nil {
			return err
		}
	}
	return k.finish(ctx, live)
}
