package main

import (
	"context"
	"math/rand/v2"
)

var churn = &pattern{
	name: "churn", about: "time is the mean of a halo plus an allreduce, each step on new buffers and up to size bytes",
	reduces: true, memories: deviceMemories, blocks: halo.blocks, steps: 1000, oneAllocation: true,
	campaign: func(ctx context.Context, k *campaign) error { return k.churn(ctx, halo, allreduce) },
}

// churn plays each of exchanges once a step. It frees before it allocates, so that
// addresses come back and a stale mapping would give wrong values.
func (k *campaign) churn(ctx context.Context, exchanges ...*pattern) error {
	c, nextSize := k.cell, churnSizes(k.rig.sizes.all(), k.element)
	for range k.calls {
		c.size = nextSize()
		err := k.rig.withBuffers(ctx, c, func(b *buffers) error {
			for _, p := range exchanges {
				if err := k.exchange(ctx, p, c.size, b); err != nil {
					return err
				}
			}
			return k.read(ctx, b.driverCost)
		})
		if err != nil {
			return err
		}
	}
	return k.finish(ctx, 0)
}

// churnSizes returns a generator of sizes, each between half and all of one of
// those given. Every rank and every run gets the same sequence.
func churnSizes(sizes []int, e *element) func() int {
	random := rand.New(rand.NewPCG(0, 0))
	return func() int {
		count := e.Count(sizes[random.IntN(len(sizes))])
		return (count - random.IntN(count/2+1)) * e.Size()
	}
}
