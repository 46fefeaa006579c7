package collective_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/ranktest"
)

func TestAnUnmatchedOperationIsWithdrawn(t *testing.T) {
	withdrawn := make(chan struct{})
	ranks(2).Goroutines(t, func(ctx context.Context, c *collective.Comm) error {
		var got int
		if c.Rank() == 1 {
			// Rank 0 gets its answers although this rank is not in the library.
			err := await(ctx, withdrawn)
			return errors.Join(err, errorOf(c.Recv(ctx, collective.Value(&got), 0, 0)), equal("the first message", got, 42),
				c.Send(ctx, collective.Slice([]int{43}), 0, 0))
		}
		big, stale := collective.Slice(make([]int, large)), 0
		ended, cancel := context.WithCancel(ctx)
		cancel()
		waited := c.Irecv(collective.Value(&stale), 1, 0)
		err := errors.Join(
			ranktest.Expect(c.Send(briefly(ctx), big, 1, 0), context.DeadlineExceeded, "Send to 1"),
			ranktest.Expect(errorOf(c.Recv(briefly(ctx), collective.Value(&stale), 1, 0)), context.DeadlineExceeded),
			ranktest.Expect(c.Send(ended, collective.Slice([]int{1}), 1, 0), context.Canceled),
			ranktest.Expect(collective.Waitall(ended, waited, c.Isend(big, 1, 0)), context.Canceled, "Irecv from 1", "Isend to 1"),
			ranktest.Expect(errorOf(waited.Wait(ctx)), context.Canceled),
		)
		close(withdrawn)
		return errors.Join(err, c.Send(ctx, collective.Slice([]int{42}), 1, 0),
			errorOf(c.Recv(ctx, collective.Value(&got), 1, 0)), equal("the reply", got, 43), equal("a cancelled buffer", stale, 0))
	})
}

// Whenever a send is cancelled, both ends agree on whether it was delivered.
func TestCancellationRacesWithMatching(t *testing.T) {
	const size, rounds = 40_000, 150
	test := func(memory ranktest.Memory) ranktest.Func {
		return func(ctx context.Context, c *collective.Comm) error {
			random := rand.New(rand.NewPCG(7, uint64(c.Rank())))
			for round := range rounds {
				content := ranktest.Pattern(elem.TypeUint8, size, round+c.Rank())
				b, err := ranktest.NewRegion(c, memory, elem.TypeUint8, content, false)
				if err != nil {
					return err
				}
				if err := c.Barrier(ctx); err != nil {
					return err
				}
				short, cancel := context.WithTimeout(ctx, time.Duration(random.IntN(100))*time.Microsecond)
				if c.Rank() == round%2 {
					err = c.Send(short, b.Buffer, 1-c.Rank(), round)
				} else if _, err = c.Recv(short, b.Buffer, 1-c.Rank(), round); err == nil {
					content = ranktest.Pattern(elem.TypeUint8, size, round+1-c.Rank())
				}
				cancel()
				if err != nil && !errors.Is(err, context.DeadlineExceeded) {
					return err
				}
				differ, err := collective.AllreduceValue(ctx, c, err == nil, collective.Xor)
				if err := errors.Join(err, equal("the ends differ", differ, false), b.Check(content), b.Free()); err != nil {
					return err
				}
			}
			return nil
		}
	}
	withAndWithoutSingleCopy(t, func(t *testing.T, allowed bool) {
		ranks(2, collective.WithSingleCopy(allowed)).OnHost(t, test(ranktest.Heap))
	})
	inBothModes(t, func(t *testing.T, mode collective.Option) { ranks(2, mode).OnGPU(t, test(ranktest.Device)) })
}

// Once a cancelled collective has returned, no peer writes to its buffers.
func TestACancelledCollectiveLetsGoOfItsBuffers(t *testing.T) {
	const n = 3
	for seed := range uint64(10) {
		var buffers [n][]int32
		ranks(n).Goroutines(t, func(ctx context.Context, c *collective.Comm) (err error) {
			mine, err := collective.Alloc[int32](c, large)
			if err != nil {
				return err
			}
			buffers[c.Rank()] = mine
			if c.Rank() == 0 {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, time.Duration(rand.New(rand.NewPCG(seed, 0)).IntN(8000))*time.Microsecond)
				defer cancel()
			}
			for err == nil {
				err = c.Allreduce(ctx, collective.Slice(mine), collective.Slice(mine), collective.And)
			}
			for i := range mine {
				mine[i] = -1
			}
			return ranktest.Expect(err, collective.ErrRevoked, "deadline")
		})
		for rank, b := range buffers {
			if i := slices.Index(b, 0); i >= 0 {
				t.Errorf("seed %d: element %d of rank %d was written after its call returned", seed, i, rank)
			}
			if err := collective.Free(nil, b); err != nil {
				t.Error(err)
			}
		}
	}
}
