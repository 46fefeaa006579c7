package collective_test

import (
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/gpu"
	"github.com/gorun-hpc/gorun/internal/cuda/cudasim"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/ranktest"
	"github.com/gorun-hpc/gorun/transport"
)

// stridedSweep checks every collective at each of counts. In turn, one rank has gaps,
// all but one, and all. A short count is tried in all those ways, in place and not.
func stridedSweep(ctx context.Context, c *collective.Comm, memory ranktest.Memory, counts ...int) error {
	random, turn := rand.New(rand.NewPCG(5, uint64(c.Rank()))), 0
	for _, count := range counts {
		turns := 6
		if count > 1000 {
			turns = 1
		}
		for _, kind := range ranktest.Kinds {
			for range turns {
				turn++
				call := ranktest.Collective{
					Kind: kind, Type: elem.TypeInt32, Op: elem.Sum, Count: count, Root: turn / 2 % c.Size(),
					Memory: memory, InPlace: turn%2 == 0, Aligned: turn%4 < 2, Nonblocking: turn%5 < 2,
				}
				if kind.Scatters() || kind.Gathers() {
					call.Count = (count + c.Size() - 1) / c.Size()
				}
				if chosen := c.Rank() == turn/3%c.Size(); [...]bool{chosen, !chosen, true}[turn%3] {
					call.SendGaps, call.RecvGaps = ranktest.RandomGaps(random), ranktest.RandomGaps(random)
					call.SendGaps.Run += count / 1000 // the race detector makes every run slow
					call.RecvGaps.Run += count / 1000
				}
				if err := call.Check(ctx, c); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// overAPiece is a count of int32 that takes two pieces, when staged or bounced.
const overAPiece = 140_001

func TestStridedHostCollectives(t *testing.T) {
	sweep := func(memory ranktest.Memory, counts ...int) ranktest.Func {
		return func(ctx context.Context, c *collective.Comm) error { return stridedSweep(ctx, c, memory, counts...) }
	}
	t.Run("shm", func(t *testing.T) { ranks(3).Processes(t, sweep(ranktest.Heap, 0, 1, 50, 2*overAPiece)) })
	t.Run("alloc", func(t *testing.T) { ranks(2).Goroutines(t, sweep(ranktest.Alloc, 20_000)) })
	t.Run("schedules", func(t *testing.T) { ranks(5, ranktest.Scheduled()).Goroutines(t, sweep(ranktest.Heap, 50)) })
	t.Run("alone", func(t *testing.T) { ranks(1).Goroutines(t, sweep(ranktest.Heap, 50)) })
}

func TestStridedDeviceCollectives(t *testing.T) {
	small := collective.WithBounceBytes(smallBounce)
	for _, path := range []struct {
		name, carrier string
		job           ranktest.Job
		counts        []int
	}{
		{"one-gpu", "cudaipc", ranks(3, small), []int{50}},
		{"gpu-per-rank", "cudaipc", ranks(2, small, collective.WithPretendGPUPerRank(true), collective.WithNCCLComms(0)), []int{50, overAPiece}},
		{"no-bounce", "staging", ranks(2, collective.WithBounceBytes(0)), []int{50, overAPiece}},
	} {
		t.Run(path.name, func(t *testing.T) {
			path.job.OnGPUProcesses(t, func(ctx context.Context, c *collective.Comm) error {
				err := stridedSweep(ctx, c, ranktest.Device, path.counts...)
				if stats := c.Stats(); stats.Transports[path.carrier].Collective == 0 || path.carrier != "staging" && stats.Pinned.Peak > 0 {
					err = errors.Join(err, fmt.Errorf("want it carried by %s, got %+v", path.carrier, stats))
				}
				return err
			})
		})
	}
}

func TestStridedCollectivesWithoutPinnedMemory(t *testing.T) {
	job := ranks(2, collective.WithGPUMode(collective.Staged))
	job.Machine = cudasim.Options{PinnedBytes: 1}
	for rank, p := range job.Simulated(t, func(ctx context.Context, c *collective.Comm) error {
		call := ranktest.Collective{
			Kind: transport.Alltoall, Type: elem.TypeInt32, Count: overAPiece, Memory: ranktest.Device,
			SendGaps: ranktest.Gaps{Run: 100, Gap: 1}, RecvGaps: ranktest.Gaps{Run: 77, Gap: 2, Rows: 3},
		}
		return call.Check(ctx, c)
	}) {
		if live := p.Live(); live != (cudasim.Resources{}) {
			t.Errorf("after Close, rank %d holds %+v", rank, live)
		}
	}
}

// A slab is larger than the chunks that collectives are staged through.
type slab [600_001]byte

func TestAnOpOnStridedRecordsLargerThanAChunk(t *testing.T) {
	xor := collective.NewOp(func(acc, in []slab) {
		for i := range acc {
			subtle.XORBytes(acc[i][:], acc[i][:], in[i][:])
		}
	}, true)
	const size = len(slab{})
	ranks(2).OnGPUProcesses(t, func(ctx context.Context, c *collective.Comm) error {
		// Slabs 0 and 2 are the input, and this rank's becomes the output.
		before := func(rank int) []byte { return ranktest.Pattern(elem.TypeUint8, 3*size, rank) }
		want := before(c.Rank())
		own := want[2*c.Rank()*size:][:size]
		subtle.XORBytes(own, own, before(1 - c.Rank())[2*c.Rank()*size:][:size])
		call := func(array collective.Buffer) error {
			b := array.Strided(2, 1, 2)
			return c.ReduceScatter(ctx, b, b.Sub(c.Rank(), c.Rank()+1), xor)
		}
		d, err := c.GPU()
		if err != nil {
			return err
		}
		p, err := d.Alloc(3 * size)
		if err != nil {
			return err
		}
		onHost, onDevice := before(c.Rank()), before(c.Rank())
		err = errors.Join(call(collective.Records(elem.View[slab](onHost))),
			gpu.Upload(d, p, onDevice), call(collective.DeviceRecords[slab](p, 3)), gpu.Download(d, onDevice, p), d.Free(p))
		return errors.Join(err, equal("right on the host", slices.Equal(onHost, want), true), equal("right on the device", slices.Equal(onDevice, want), true))
	})
}

// Ranks 0 and 1 differ only in their gaps, which must not hide rank 2's other count.
func TestAMismatchAmongStridedRanks(t *testing.T) {
	test := func(memory ranktest.Memory) ranktest.Func {
		return func(ctx context.Context, c *collective.Comm) (err error) {
			for _, strided := range [][3]bool{{true, false, false}, {true, false, true}, {false, false, true}, {true, true, true}} {
				content := ranktest.Pattern(elem.TypeInt32, 100+c.Rank()/2, c.Rank())
				r, regionErr := stridedEnd{memory, strided[c.Rank()]}.region(c, rand.New(rand.NewPCG(6, 6)), elem.TypeInt32, content)
				if regionErr != nil {
					return regionErr
				}
				err = errors.Join(err, ranktest.Expect(c.Allreduce(ctx, r.Buffer, r.Buffer, collective.Sum), collective.ErrMismatch, "100 int32", "101 int32"),
					r.Check(content), r.Free())
			}
			return errors.Join(err, c.Barrier(ctx))
		}
	}
	t.Run("shm", func(t *testing.T) { ranks(3).Goroutines(t, test(ranktest.Heap)) })
	t.Run("schedules", func(t *testing.T) { ranks(3, ranktest.Scheduled()).Goroutines(t, test(ranktest.Heap)) })
	t.Run("device", func(t *testing.T) { ranks(3).Simulated(t, test(ranktest.Device)) })
}

// The collective is given up while rank 0 may still be loading its kernel.
func TestACancelledStridedCollective(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode collective.Option) {
		ranks(2, mode).Simulated(t, func(ctx context.Context, c *collective.Comm) error {
			if c.Rank() == 1 {
				return ranktest.Expect(errorOf(c.Recv(ctx, nothing, 0, 0)), collective.ErrRevoked)
			}
			content := ranktest.Pattern(elem.TypeInt32, 100, 0)
			r, err := ranktest.NewStridedRegion(c, ranktest.Device, elem.TypeInt32, content, false, ranktest.Gaps{Run: 1, Gap: 1})
			if err != nil {
				return err
			}
			request := c.Iallreduce(r.Buffer, r.Buffer, collective.Sum)
			request.Cancel()
			return errors.Join(ranktest.Expect(errorOf(request.Wait(ctx)), collective.ErrRevoked), r.Check(content), r.Free())
		})
	})
}
