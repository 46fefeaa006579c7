package collective_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/cuda/cudasim"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/ranktest"
)

func TestWhoDrivesASharedGPU(t *testing.T) {
	for _, test := range []struct {
		ranks   int
		perRank bool
	}{{2, true}, {4, true}, {3, false}} {
		t.Run(fmt.Sprint(test.ranks, "-pretend-gpu-per-rank-", test.perRank), func(t *testing.T) {
			job := ranks(test.ranks, collective.WithPretendGPUPerRank(test.perRank), collective.WithGPUCollectives(collective.CUDAIPC), withSpies)
			job.OnGPU(t, func(ctx context.Context, c *collective.Comm) error {
				if err := errors.Join(ranktest.Sweep(ctx, c, ranktest.Device, 1, 20_001), c.Barrier(ctx)); err != nil {
					return err
				}
				seen, inCollectives := spyOf(c).sightings(), c.Stats().IPCCache.Misses
				err := ranktest.Ring(ctx, c, ranktest.Device, ranktest.Device, elem.TypeUint8, large)
				inMessages := c.Stats().IPCCache.Misses - inCollectives

				if goroutines := seen.ranks > 1; goroutines && test.perRank {
					return errors.Join(err, equal("ranks that launched kernels", seen.launchers, c.Size()), carriedBy(c, "cudaipc"))
				} else if goroutines {
					return errors.Join(err, equal("ranks that launched kernels", seen.launchers, 1), carriedBy(c, "cudaipc"))
				}
				drives, moves := test.perRank || c.Rank() == 0, int64(1)
				if !test.perRank {
					moves = int64(2 - c.Rank()) // the lower end of each of the three messages
				}
				return errors.Join(err, equal("launched kernels", seen.launchers > 0, drives), equal("mapped in collectives", inCollectives > 0, drives),
					equal("mapped for messages", inMessages, moves), carriedBy(c, "cudaipc"))
			})
		})
	}
}

func TestDriversOfAGroupInAnotherOrder(t *testing.T) {
	for _, entries := range []int{256, 0} {
		t.Run(fmt.Sprint("entries-", entries), func(t *testing.T) {
			job := ranks(5, collective.WithIPCCacheEntries(entries), collective.WithBounceBytes(smallBounce), collective.WithGPUCollectives(collective.CUDAIPC))
			job.Machine = cudasim.Options{Devices: 2, PeerAccess: true}
			job.Simulated(t, func(ctx context.Context, c *collective.Comm) error {
				// Ranks 4, 3 and 2 are on both GPUs, and so are 1 and 0.
				part, err := c.Split(ctx, min(c.Rank()/2, 1), -c.Rank())
				if err != nil {
					return err
				}
				err = errors.Join(ranktest.Sweep(ctx, part, ranktest.Device, 1001), c.Barrier(ctx))
				cache := c.Stats().IPCCache
				return errors.Join(err, part.Close(), equal("mappings", cache.Entries, 0),
					equal("drove", cache.Misses+cache.Refusals > 0, c.Rank() != 2))
			})
		})
	}
}
