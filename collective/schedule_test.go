package collective_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/ranktest"
)

// Integer sums are the same in any order, so these check the algorithms that choose their own.
func TestSchedulesOnAnyNumberOfRanks(t *testing.T) {
	for _, n := range []int{1, 2, 3, 5, 8, 13} {
		t.Run(fmt.Sprint(n), func(t *testing.T) {
			ranks(n, ranktest.Scheduled()).Goroutines(t, func(ctx context.Context, c *collective.Comm) error {
				err := sumIntegers(ranktest.Heap, 0, 1, 300, 100_001/n)(ctx, c)
				return errors.Join(err, equal("bytes that shm ran", c.Stats().Transports["shm"].Collective, 0))
			})
		})
	}
}

func TestAScheduleKeepsApartFromTheProgramsMessages(t *testing.T) {
	ranks(3, ranktest.Scheduled()).Goroutines(t, func(ctx context.Context, c *collective.Comm) error {
		got, mine := 0, 7
		anything := c.Irecv(collective.Value(&got), collective.AnySource, collective.AnyTag)
		sum, err := collective.AllreduceValue(ctx, c, c.Rank(), collective.Sum)
		err = errors.Join(err, c.Send(ctx, collective.Value(&mine), c.Rank(), collective.MaxTag), errorOf(anything.Wait(ctx)))
		return errors.Join(err, equal("the sum", sum, 3), equal("the message", got, 7))
	})
}

func TestAScheduleFindsAnyOneRankThatDisagrees(t *testing.T) {
	const n = 7
	ranks(n, ranktest.Scheduled()).Goroutines(t, func(ctx context.Context, c *collective.Comm) (err error) {
		data := slices.Repeat([]int{c.Rank()}, 3)
		for odd := range 2 * n {
			b := collective.Slice(data[:2])
			if c.Rank() == odd/2 {
				b = collective.Slice(data[:1+odd%2*2])
			}
			err = errors.Join(err, ranktest.Expect(c.Scan(ctx, b, b, collective.Sum), collective.ErrMismatch,
				fmt.Sprintf("rank %d called Scan(%d int64, Sum)", odd/2, 1+odd%2*2), "Scan(2 int64, Sum)"))
		}
		return errors.Join(err, equal("the data", data, slices.Repeat([]int{c.Rank()}, 3)), c.Barrier(ctx))
	})
}

// The two calls reach different transports, which still have to meet.
func TestAScheduleMismatchesWithSharedMemory(t *testing.T) {
	ranks(2).OnHost(t, func(ctx context.Context, c *collective.Comm) error {
		op := []collective.Op{collective.Sum, collective.NewOp(func(_, _ []int) {}, true)}[c.Rank()]
		_, err := collective.AllreduceValue(ctx, c, 1, op)
		return errors.Join(ranktest.Expect(err, collective.ErrMismatch, "Sum", "a commutative NewOp"), c.Barrier(ctx))
	})
}

func TestAScheduleFailsEverywhereWhenARankCloses(t *testing.T) {
	ranks(6, ranktest.Scheduled()).OnHost(t, func(ctx context.Context, c *collective.Comm) error {
		if c.Rank() == 4 {
			return nil
		}
		b := collective.Slice(make([]byte, large))
		return ranktest.Expect(c.Broadcast(ctx, b, 0), collective.ErrPeerFailed, "rank 4 has closed")
	})
}

// Each rank starts its calls, and then waits outside the library for another rank to see them end.
func TestSeveralCollectivesAdvanceWhileRanksCompute(t *testing.T) {
	for name, options := range map[string][]collective.Option{"shm": nil, "schedule": {ranktest.Scheduled()}} {
		t.Run(name, func(t *testing.T) {
			const n, count = 3, 30_000
			seen := make(chan struct{})
			ranks(n, options...).Goroutines(t, func(ctx context.Context, c *collective.Comm) (err error) {
				me := c.Rank()
				maps, sums, all := composed(me, me+1, count), slices.Repeat([]int{1}, count), make([]int, n*count)
				m, s := collective.Records(maps), collective.Slice(sums)
				requests := []*collective.Request{
					c.Iallreduce(m, m, compose), c.Iscan(s, s, collective.Sum), c.Ibarrier(),
					c.Iallgatherv(s, collective.Slice(all).Parts(count, count, count)),
				}
				if me > 0 {
					err = await(ctx, seen)
				}
				if err = errors.Join(err, collective.Waitall(ctx, requests...)); me == 0 {
					close(seen)
				}
				return errors.Join(err, equal("the maps", maps, composed(0, n, count)), equal("the runs of sums", slices.Compact(all), []int{1, 2, 3}))
			})
		})
	}
}
