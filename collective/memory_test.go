package collective_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/gpu"
	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/cuda/cudasim"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/ranktest"
	"github.com/gorun-hpc/gorun/transport"
)

// freeMemory returns the driver's count, taken while no rank allocates.
func freeMemory(ctx context.Context, c *collective.Comm) (int64, error) {
	d, err := c.GPU()
	if err := errors.Join(err, c.Barrier(ctx)); err != nil {
		return 0, err
	}
	free, _, err := d.MemInfo()
	return free, errors.Join(err, c.Barrier(ctx))
}

func TestFreeingAndReallocatingKeepsMemoryFlat(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode collective.Option) {
		ranks(2, mode).OnGPUProcesses(t, func(ctx context.Context, c *collective.Comm) error {
			var before int64
			for step := range 1001 {
				// Sizes recur, so addresses do, with other contents. Some need a block to themselves.
				count := 100 + step%7*301
				if step%200 == 1 {
					count += large
				}
				call := ranktest.Collective{Kind: transport.Allreduce, Type: elem.TypeInt32, Op: elem.Sum, Count: count + step%13, Memory: ranktest.Device}
				if err := errors.Join(ranktest.Ring(ctx, c, ranktest.Device, ranktest.Device, elem.TypeInt32, count+step%11), call.Check(ctx, c)); err != nil {
					return fmt.Errorf("step %d: %w", step, err)
				}
				if step%50 != 0 {
					continue
				}
				free, err := freeMemory(ctx, c)
				if step == 0 {
					before = free // the kernels are loaded by now
				}
				if err := errors.Join(err, equal("free memory", free, before), equal("mappings", c.Stats().IPCCache.Entries, 0), c.Barrier(ctx)); err != nil {
					return fmt.Errorf("step %d: %w", step, err)
				}
			}
			return nil
		})
	})
}

// manyInFlight exchanges 8 messages from each of 20 allocations, all at once.
func manyInFlight(ctx context.Context, c *collective.Comm) (err error) {
	const allocations, parts, part = 20, 8, 3001
	peer := 1 - c.Rank()
	var requests []*collective.Request
	var regions [allocations][2]*ranktest.Region
	for i := range regions {
		for side, seed := range []int{2*i + c.Rank(), -1} {
			if regions[i][side], err = ranktest.NewRegion(c, ranktest.Device, elem.TypeUint8, ranktest.Pattern(elem.TypeUint8, parts*part, seed), false); err != nil {
				return err
			}
		}
	}
	for tag := range allocations * parts {
		pair, lo := regions[tag%allocations], tag/allocations*part
		requests = append(requests, c.Isend(pair[0].Sub(lo, lo+part), peer, tag), c.Irecv(pair[1].Sub(lo, lo+part), peer, tag))
	}
	err = collective.Waitall(ctx, requests...)
	for i, pair := range regions {
		err = errors.Join(err, pair[1].Check(ranktest.Pattern(elem.TypeUint8, parts*part, 2*i+peer)), pair[0].Free(), pair[1].Free())
	}
	return err
}

func TestTheCacheStaysWithinItsBounds(t *testing.T) {
	for _, bound := range []struct {
		entries int
		bytes   int64
	}{{0, 1 << 30}, {1, 1 << 30}, {2, 1 << 30}, {256, 5 << 20}} {
		t.Run(fmt.Sprint(bound.entries), func(t *testing.T) {
			job := ranks(2, collective.WithIPCCacheEntries(bound.entries), collective.WithIPCCacheBytes(bound.bytes))
			job.OnGPUProcesses(t, func(ctx context.Context, c *collective.Comm) error {
				err := errors.Join(manyInFlight(ctx, c), ranktest.Sweep(ctx, c, ranktest.Device, 1001),
					ranktest.Ring(ctx, c, ranktest.Device, ranktest.Device, elem.TypeUint8, 6*large))
				cache := c.Stats().IPCCache
				if cache.PeakEntries > bound.entries || cache.PeakBytes > bound.bytes || c.Rank() == 0 && cache.Refusals == 0 {
					return fmt.Errorf("the cache should have reached its bounds and kept to them: %+v", cache)
				}
				return err
			})
		})
	}
}

func TestThePinnedPoolStaysWithinItsCap(t *testing.T) {
	const limit = 4 << 20
	job := ranks(2, collective.WithGPUMode(collective.Staged), collective.WithPinnedBytes(limit))
	job.OnGPUProcesses(t, func(ctx context.Context, c *collective.Comm) error {
		err := errors.Join(manyInFlight(ctx, c), ranktest.Sweep(ctx, c, ranktest.Device, 1001))
		if pinned := c.Stats().Pinned; pinned.Bytes == 0 || pinned.Bytes > limit || pinned.InUse != 0 {
			return fmt.Errorf("the pool is %+v", pinned)
		}
		return err
	})
}

// exchangeFrom sends rank 1's bytes at p to rank 0, which has to map them.
func exchangeFrom(ctx context.Context, c *collective.Comm, p gpu.Ptr, size, seed int) error {
	d, _ := c.GPU()
	content := ranktest.Pattern(elem.TypeUint8, size, seed)
	if c.Rank() == 1 {
		return errors.Join(gpu.Upload(d, p, content), c.Send(ctx, collective.Device[byte](p, size), 0, 0))
	}
	got := make([]byte, size)
	return errors.Join(errorOf(c.Recv(ctx, collective.Device[byte](p, size), 1, 0)), gpu.Download(d, got, p), equal("message", got, content))
}

func TestMemoryFreedByOtherCodeIsUnmapped(t *testing.T) {
	job := ranktest.Job{Ranks: 2, Reckless: true, Machine: cudasim.Options{RefuseOverlap: true}}
	job.OnGPUProcesses(t, func(ctx context.Context, c *collective.Comm) error {
		d, _ := c.GPU()
		for round, size := range []int{4 * large, 4 * large, 6 * large, 1000, 1000, 3000} {
			p, err := d.Alloc(size)
			if err := errors.Join(err, exchangeFrom(ctx, c, p, size, round)); err != nil {
				return err
			}
			device := (*cuda.Device)(d)
			if err := device.Driver().Free(device.Context(), cuda.Ptr(p)); err != nil {
				return err
			}
		}
		unmapped := func() error { return equal("mappings", c.Stats().IPCCache.Entries, 0) }
		return errors.Join(eventually(ctx, unmapped), c.Barrier(ctx), carriedBy(c, "cudaipc"))
	})
}

func TestFreeAndCloseHaveMappingsClosedByAComputingPeer(t *testing.T) {
	freed := make(chan struct{})
	ranks(2).Simulated(t, func(ctx context.Context, c *collective.Comm) error {
		d, _ := c.GPU()
		first, _ := d.Alloc(large)
		second, _ := d.Alloc(large)
		err := errors.Join(exchangeFrom(ctx, c, first, large, 1), exchangeFrom(ctx, c, second, large, 2))
		if c.Rank() == 0 {
			return errors.Join(err, equal("mappings made", c.Stats().IPCCache.Misses, 2), await(ctx, freed),
				equal("mappings", c.Stats().IPCCache.Entries, 0))
		}
		defer close(freed)
		return errors.Join(err, d.Free(first), c.Close(), d.Free(second))
	})
}

func TestMemoryWithoutAHandleStillTravels(t *testing.T) {
	ranks(2).Simulated(t, func(ctx context.Context, c *collective.Comm) error {
		d, _ := c.GPU()
		device := (*cuda.Device)(d)
		p, err := device.Driver().(*cudasim.Process).AllocPooled(device.Context(), large)
		b, got := collective.Device[byte](gpu.Ptr(p), large), make([]byte, large)
		return errors.Join(err, exchangeFrom(ctx, c, gpu.Ptr(p), large, 1), c.Allreduce(ctx, b, b, collective.Xor),
			gpu.Download(d, got, gpu.Ptr(p)), equal("x xor x", got, make([]byte, large)), carriedBy(c, "cudaipc"))
	})
}
