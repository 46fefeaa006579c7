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
			for step := range unlessRacing(1001, 151) {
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

// freeBehindItsBack frees p as another library would, without telling gorun.
func freeBehindItsBack(d *gpu.Device, p gpu.Ptr) error {
	device := (*cuda.Device)(d)
	return device.Driver().Free(device.Context(), cuda.Ptr(p))
}

func TestMemoryFreedByOtherCodeComesBackWithNoTraffic(t *testing.T) {
	ranktest.Job{Ranks: 2, Reckless: true}.OnGPUProcesses(t, func(ctx context.Context, c *collective.Comm) error {
		d, _ := c.GPU()
		small, err := d.Alloc(1000)
		if err := errors.Join(err, exchangeFrom(ctx, c, small, 1000, 0)); err != nil { // the driver sets itself up
			return err
		}
		before, err := freeMemory(ctx, c)
		p := small
		if c.Rank() == 1 && err == nil {
			p, err = d.Alloc(32 << 20)
		}
		if err := errors.Join(err, exchangeFrom(ctx, c, p, 1000, 1)); err != nil {
			return err
		}
		if c.Rank() == 1 {
			err = freeBehindItsBack(d, p)
		}
		// Neither rank is in the library meanwhile.
		return errors.Join(err, eventually(ctx, func() error {
			free, _, err := d.MemInfo()
			revocations := c.Stats().IPCCache.Revocations
			return errors.Join(err, equal("free memory", free, before), equal("revocations", revocations, int64(1-c.Rank())))
		}), c.Barrier(ctx))
	})
}

func TestAFullDeviceGetsBackWhatMappingsHold(t *testing.T) {
	const size = 10 << 20
	job := ranks(2, collective.WithIPCCacheBytes(size))
	job.Reckless, job.Machine = true, cudasim.Options{DeviceBytes: 16 << 20}
	job.Simulated(t, func(ctx context.Context, c *collective.Comm) error {
		d, _ := c.GPU()
		small, err := d.Alloc(1000)
		// The owner has the mapping recalled, and the importer drops it.
		for _, needy := range []int{1, 0, 1, 0} {
			p := small
			if c.Rank() == 1 && err == nil {
				p, err = d.Alloc(size)
			}
			if err = errors.Join(err, exchangeFrom(ctx, c, p, 1000, needy)); c.Rank() == 1 {
				err = errors.Join(err, freeBehindItsBack(d, p))
			}
			if err = errors.Join(err, c.Barrier(ctx)); c.Rank() == needy && err == nil {
				p, err = d.Alloc(size)
				err = errors.Join(err, d.Free(p))
			}
			if err = errors.Join(err, c.Barrier(ctx)); err != nil {
				return err
			}
		}
		return equal("mappings made", c.Stats().IPCCache.Misses, []int64{4, 0}[c.Rank()])
	})
}

func TestRunningOutOfMemoryTrimsAndSaysWhoHoldsWhat(t *testing.T) {
	ranks(2).OnGPUProcesses(t, func(ctx context.Context, c *collective.Comm) error {
		d, _ := c.GPU()
		p, err := d.Alloc(1000)
		bounced := ranktest.Collective{Kind: transport.Alltoall, Type: elem.TypeUint8, Count: 100, Memory: ranktest.Device, InPlace: true}
		err = errors.Join(err, exchangeFrom(ctx, c, p, 1000, 0), bounced.Check(ctx, c),
			ranktest.Ring(ctx, c, ranktest.Heap, ranktest.Device, elem.TypeUint8, large),
			equal("mappings", c.Stats().IPCCache.Entries, 1-c.Rank()))
		_, total, infoErr := d.MemInfo()
		if err := errors.Join(err, infoErr); err != nil {
			return err
		}
		err = ranktest.Expect(errorOf(d.Alloc(2*int(total))), gpu.ErrOutOfMemory,
			fmt.Sprint("cudaipc on rank ", c.Rank()), "16MiB of bounce buffer", "all processes together use")
		stats := c.Stats()
		return errors.Join(err, equal("mappings", stats.IPCCache.Entries, 0), equal("pinned bytes", stats.Pinned.Bytes, 0),
			equal("the peak is above 0", stats.Pinned.Peak > 0, true), c.Barrier(ctx), d.Free(p))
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
				equal("mappings", c.Stats().IPCCache.Entries, 0), equal("revocations", c.Stats().IPCCache.Revocations, 2))
		}
		defer close(freed)
		return errors.Join(err, d.Free(first), c.Close(), d.Free(second))
	})
}
