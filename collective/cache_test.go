package collective_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"testing"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/gpu"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/ranktest"
	"github.com/gorun-hpc/gorun/ipccache"
	"github.com/gorun-hpc/gorun/transport"
)

// keptWithin returns an error if the cache has ever passed its bounds, by its own
// count or the driver's, or if anything has gone through the host.
func keptWithin(c *collective.Comm, bounds ipccache.Limits) error {
	cache, seen := c.Stats().IPCCache, spyOf(c).sightings()
	if cache.PeakEntries > bounds.Entries || cache.PeakBytes > bounds.Bytes {
		return fmt.Errorf("the cache passed %+v: %+v", bounds, cache)
	}
	return errors.Join(equal("limits", cache.Limits, bounds), carriedBy(c, "cudaipc"),
		equal("the driver's peak of mappings", seen.peakEntries, cache.PeakEntries),
		equal("the driver's peak of mapped bytes", seen.peakBytes, cache.PeakBytes))
}

func bounded(bounds ipccache.Limits) ranktest.Job {
	return ranks(2, collective.WithIPCCacheEntries(bounds.Entries), collective.WithIPCCacheBytes(bounds.Bytes), collective.WithNCCLComms(0), withSpies)
}

func TestManyTransfersThroughATinyCache(t *testing.T) {
	for entries := range 3 {
		t.Run(fmt.Sprint(entries), func(t *testing.T) {
			bounds := ipccache.Limits{Entries: entries, Bytes: 1 << 30}
			bounded(bounds).OnGPUProcesses(t, func(ctx context.Context, c *collective.Comm) error {
				if err := manyInFlight(ctx, c); err != nil {
					return err
				}
				cache := c.Stats().IPCCache
				if c.Rank() == 0 && (cache.PeakEntries != entries || cache.Bounces == 0 || cache.Bounces != cache.Refusals) {
					return fmt.Errorf("the cache should have filled, and what it refused should have bounced: %+v", cache)
				}
				return errors.Join(ranktest.Sweep(ctx, c, ranktest.Device, 1001), keptWithin(c, bounds))
			})
		})
	}
}

func TestAnAllocationLargerThanTheCache(t *testing.T) {
	bounds := ipccache.Limits{Entries: 256, Bytes: 5 << 20}
	bounded(bounds).OnGPUProcesses(t, func(ctx context.Context, c *collective.Comm) error {
		call := ranktest.Collective{Kind: transport.Allreduce, Type: elem.TypeFloat32, Op: elem.Sum, Count: 5 * large / 4, Memory: ranktest.Device}
		err := errors.Join(ranktest.Ring(ctx, c, ranktest.Device, ranktest.Device, elem.TypeUint8, 5*large), call.Check(ctx, c))
		// Rank 0 moves both messages.
		return errors.Join(err, equal("bounces", c.Stats().IPCCache.Bounces, []int64{3, 1}[c.Rank()]),
			equal("mappings made", c.Stats().IPCCache.Misses, 0), keptWithin(c, bounds))
	})
}

func TestTenThousandTinyAllocations(t *testing.T) {
	const count, entries, window = 10_000, 256, 200
	inWindows := func(ctx context.Context, start func(i int) *collective.Request) (err error) {
		requests := make([]*collective.Request, window)
		for first := 0; first < count && err == nil; first += window {
			for i := range requests {
				requests[i] = start(first + i)
			}
			err = collective.Waitall(ctx, requests...)
		}
		return err
	}
	send := func(ctx context.Context, c *collective.Comm) (err error) {
		d, _ := c.GPU()
		pointers := make([]gpu.Ptr, count)
		for i := 0; i < count && err == nil; i++ {
			if pointers[i], err = d.Alloc(4); err == nil {
				err = gpu.Upload(d, pointers[i], []uint32{uint32(i)})
			}
		}
		err = errors.Join(err, inWindows(ctx, func(i int) *collective.Request {
			return c.Isend(collective.Device[uint32](pointers[i], 1), 0, 0)
		}), c.Barrier(ctx), c.Close())
		for _, p := range pointers {
			err = errors.Join(err, d.Free(p))
		}
		return err
	}
	bounds := ipccache.Limits{Entries: entries, Bytes: 1 << 30}
	bounded(bounds).OnGPUProcesses(t, func(ctx context.Context, c *collective.Comm) error {
		if c.Rank() == 1 {
			return send(ctx, c)
		}
		all, err := ranktest.NewRegion(c, ranktest.Device, elem.TypeUint32, make([]byte, 4*count), false)
		if err != nil {
			return err
		}
		var want []byte
		err = errors.Join(inWindows(ctx, func(i int) *collective.Request {
			want = binary.NativeEndian.AppendUint32(want, uint32(i))
			return c.Irecv(all.Sub(i, i+1), 1, 0)
		}), c.Barrier(ctx))
		if err != nil {
			return err
		}
		return errors.Join(all.Check(want), all.Free(), keptWithin(c, bounds), equal("evictions", c.Stats().IPCCache.Evictions, count-entries),
			eventually(ctx, func() error { return equal("revocations", c.Stats().IPCCache.Revocations, entries) }))
	})
}

func TestAReusedAddressGivesTheNewBytes(t *testing.T) {
	frees := map[string]func(*gpu.Device, gpu.Ptr) error{"Free": (*gpu.Device).Free, "cuMemFree": freeBehindItsBack}
	for name, free := range frees {
		t.Run(name, func(t *testing.T) {
			bounds := ipccache.Limits{Entries: 256, Bytes: 1 << 30}
			job := bounded(bounds)
			job.Reckless, job.Machine.RefuseOverlap = name != "Free", true
			job.OnGPUProcesses(t, func(ctx context.Context, c *collective.Comm) error {
				d, _ := c.GPU()
				// While a block lives, a small allocation in it gets the handle of the one before.
				keeper, err := d.Alloc(100)
				var last gpu.Ptr
				var lastSize, same, overlapping int
				for round, size := range []int{4 * large, 4 * large, 6 * large, 2 * large, 1000, 1000, 1000, 3000, 900, 1000} {
					p, allocErr := d.Alloc(size)
					if err = errors.Join(err, allocErr); err == nil {
						err = errors.Join(exchangeFrom(ctx, c, p, size, round), free(d, p))
					}
					if p == last && size == lastSize {
						same++
					} else if p < last+gpu.Ptr(lastSize) && last < p+gpu.Ptr(size) {
						overlapping++
					}
					last, lastSize = p, size
				}
				if err == nil && c.Rank() == 1 && min(same, overlapping) == 0 {
					err = fmt.Errorf("%d ranges were the same as the one before and %d overlapped it: want some of each", same, overlapping)
				}
				unmapped := func() error { return equal("mappings", c.Stats().IPCCache.Entries, 0) }
				return errors.Join(err, eventually(ctx, unmapped), c.Barrier(ctx), carriedBy(c, "cudaipc"), d.Free(keeper))
			})
		})
	}
}
