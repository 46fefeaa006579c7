package collective_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/nccl/ncclsim"
	"github.com/gorun-hpc/gorun/internal/nccl/nccltest"
	"github.com/gorun-hpc/gorun/internal/ranktest"
	"github.com/gorun-hpc/gorun/transport"
)

var placements = map[string][]int{
	"even":        {0, 0, 1, 1, 2, 2},
	"interleaved": {0, 1, 0, 1},
	"uneven":      {5, 5, 5, 2, 9, 9},
	"lopsided":    {0, 0, 0, 0, 0, 1, 2},
	"apart":       {0, 1, 2},
}

func onEachPlacement(t *testing.T, fn ranktest.Func, options ...collective.Option) {
	for name, machines := range placements {
		t.Run(name, func(t *testing.T) {
			ranks(len(machines), append(options, onMachines(machines...))...).Goroutines(t, fn)
		})
	}
}

// sumIntegers checks every collective at each of counts, going round the roots and the in-place forms.
func sumIntegers(memory ranktest.Memory, counts ...int) ranktest.Func {
	return func(ctx context.Context, c *collective.Comm) (err error) {
		for j, count := range counts {
			for i, kind := range ranktest.Kinds {
				err = errors.Join(err, ranktest.Collective{
					Kind: kind, Type: elem.TypeInt32, Op: elem.Sum, Count: count, Root: (i + j) % c.Size(),
					Memory: memory, InPlace: (c.Rank()+j)%2 == 0, Nonblocking: j == 2,
				}.Check(ctx, c))
			}
		}
		return err
	}
}

func TestCollectivesAcrossMachines(t *testing.T) {
	onEachPlacement(t, func(ctx context.Context, c *collective.Comm) error {
		return errors.Join(sumIntegers(ranktest.Heap, 0, 1, 9, 1024, 2048, 2049)(ctx, c),
			composeEveryWay(false, 1, 700)(ctx, c), ranktest.SweepUneven(ctx, c, ranktest.Heap, 5))
	})
}

func TestTwoLevelsOfManyPieces(t *testing.T) {
	ranks(4, collective.WithPretendMachines(2)).Processes(t, func(ctx context.Context, c *collective.Comm) error {
		return errors.Join(sumIntegers(ranktest.Heap, 270_001)(ctx, c),
			ranktest.Collective{Kind: transport.Reduce, Type: elem.TypeInt64, Op: elem.Max, Count: 530_000, Root: 3, Memory: ranktest.Heap}.Check(ctx, c))
	})
}

func TestReproducibleBitsAreTheSameOnAnyMachines(t *testing.T) {
	onEachPlacement(t, sumsLeftToRight(ranktest.Heap), collective.WithReproducible(true))
}

func TestCommsAcrossMachinesComeAndGo(t *testing.T) {
	ranks(6, collective.WithPretendMachines(2)).Goroutines(t, func(ctx context.Context, c *collective.Comm) (err error) {
		for round := range 4 {
			part, splitErr := c.Split(ctx, min(c.Rank(), 1)*(1+c.Rank()%(1+round%2)), -c.Rank())
			if splitErr != nil {
				return splitErr
			}
			err = errors.Join(err, sumIntegers(ranktest.Heap, 3000)(ctx, part), part.Close())
		}
		return err
	})
}

func TestOnlyLeadersTalkAcrossMachines(t *testing.T) {
	const count = 100_000
	ranks(8, collective.WithPretendMachines(2)).Goroutines(t, func(ctx context.Context, c *collective.Comm) error {
		sent := func() int64 { return c.Stats().Transports["tcp"].Sent }
		err := ranktest.Collective{Kind: transport.Allreduce, Type: elem.TypeInt32, Op: elem.Sum, Count: count, Memory: ranktest.Heap}.Check(ctx, c)
		if c.LocalRank() == 0 && (sent() < 4*count || sent() > 4*count+1000) {
			err = errors.Join(err, fmt.Errorf("the leader sent %d bytes for an Allreduce of %d", sent(), 4*count))
		}
		for _, kind := range ranktest.Kinds {
			for _, count := range []int{1, 1000, 5000} {
				if kind != transport.Scan && kind != transport.Exscan && (kind != transport.Alltoall || count <= 1000) {
					err = errors.Join(err, ranktest.Collective{Kind: kind, Type: elem.TypeInt32, Op: elem.Sum, Count: count, Memory: ranktest.Heap}.Check(ctx, c))
				}
			}
		}
		if c.LocalRank() > 0 {
			err = errors.Join(err, equal("the bytes that a follower sent across", sent(), 0))
		}
		return err
	})
}

func TestASmallAllreduceAcrossMachinesTakesOneMessage(t *testing.T) {
	ranks(2, collective.WithPretendMachines(2)).Goroutines(t, func(ctx context.Context, c *collective.Comm) error {
		sent := func() int64 { return c.Stats().Transports["tcp"].Sent }
		err := c.Barrier(ctx)
		check := sent()
		err = errors.Join(err, errorOf(collective.AllreduceValue(ctx, c, 1.0, collective.Sum)))
		return errors.Join(err, equal("the bytes sent", sent(), 2*check+8))
	})
}

func TestAnyRankThatDisagreesAcrossMachinesIsFound(t *testing.T) {
	onEachPlacement(t, func(ctx context.Context, c *collective.Comm) (err error) {
		data := slices.Repeat([]int{c.Rank()}, 5000)
		b := collective.Slice(data)
		sum := func(n int) func() error {
			return func() error { return c.Allreduce(ctx, b.Sub(0, n), b.Sub(0, n), collective.Sum) }
		}
		calls := []func() error{sum(1), sum(1000), sum(5000), func() error { return c.Barrier(ctx) }, func() error { return c.Scan(ctx, b, b, collective.Sum) }}
		for turn := range len(calls) * len(calls) {
			usual, odd, who := turn/len(calls), turn%len(calls), turn%c.Size()
			if usual != odd {
				call := map[bool]int{true: odd, false: usual}[c.Rank() == who]
				err = errors.Join(err, ranktest.Expect(calls[call](), collective.ErrMismatch, fmt.Sprintf("rank %d called", who)))
			}
		}
		return errors.Join(err, equal("the data", slices.Compact(slices.Clone(data)), []int{c.Rank()}), sumIntegers(ranktest.Heap, 2)(ctx, c))
	})
}

func TestGapsOnOneMachineOnly(t *testing.T) {
	onEachPlacement(t, func(ctx context.Context, c *collective.Comm) (err error) {
		for _, count := range []int{3, 4000} {
			call := ranktest.Collective{Kind: transport.Allreduce, Type: elem.TypeInt32, Op: elem.Sum, Count: count, Memory: ranktest.Heap}
			if c.Rank() == 1 {
				call.RecvGaps = ranktest.Gaps{Run: 1, Gap: 1}
			}
			err = errors.Join(err, call.Check(ctx, c))
		}
		return err
	})
}

func TestTwoLevelsAreGivenUpEverywhere(t *testing.T) {
	for _, absent := range []int{0, 3} {
		t.Run(fmt.Sprint(absent), func(t *testing.T) {
			ranks(6, collective.WithPretendMachines(3)).OnHost(t, func(ctx context.Context, c *collective.Comm) error {
				if c.Rank() == absent {
					return nil
				}
				b := collective.Slice(make([]byte, large))
				return ranktest.Expect(c.Allreduce(ctx, b, b, collective.Or), collective.ErrPeerFailed, fmt.Sprintf("peer failed: rank %d", absent))
			})
		})
	}
}

func TestDeviceBuffersAcrossMachines(t *testing.T) {
	ranks(4, collective.WithPretendMachines(2)).OnGPUProcesses(t, func(ctx context.Context, c *collective.Comm) error {
		const count = 600_001
		err := ranktest.Collective{Kind: transport.Allreduce, Type: elem.TypeInt32, Op: elem.Sum, Count: count, Memory: ranktest.Device}.Check(ctx, c)
		traffic := c.Stats().Transports
		return errors.Join(err,
			equal("what cudaipc ran", traffic["cudaipc"].Collective, 2*4*count),
			equal("what was staged", traffic["staging"].Collective, int64(4*count*(1-c.LocalRank()))),
			sumIntegers(ranktest.Device, 1, 3001)(ctx, c), sumIntegers(ranktest.Pool, 3001)(ctx, c),
			ranktest.SweepUneven(ctx, c, ranktest.Device, 1000), composeEveryWay(true, 700)(ctx, c),
			ranktest.Ring(ctx, c, ranktest.Device, ranktest.Device, elem.TypeUint8, 3*large+1))
	})
}

func TestNCCLAcrossMachines(t *testing.T) {
	ranOnNCCL := func(want bool) ranktest.Func {
		return func(ctx context.Context, c *collective.Comm) error {
			twin, err := c.Dup(ctx)
			if err != nil {
				return err
			}
			return errors.Join(sumIntegers(ranktest.Device, 3001)(ctx, twin), twin.Close(), equal("NCCL was used", c.Stats().Transports["nccl"].Collective > 0, want))
		}
	}
	nccltest.OnNCCL(t, ranks(4, collective.WithPretendMachines(2)), ranOnNCCL(true))
	t.Run("encrypted", func(t *testing.T) {
		nccltest.Simulated(t, ranks(4, collective.WithPretendMachines(2), collective.WithEncrypt(true)), ncclsim.Options{}, ranOnNCCL(false))
	})
}
