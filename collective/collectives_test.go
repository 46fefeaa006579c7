package collective_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/ranktest"
	"github.com/gorun-hpc/gorun/transport"
)

// counts, of float32, lie around the sizes at which algorithms change or cut.
var counts = []int{0, 1, 8, 9, 17, 341, 1024, 1025, 4095, 4096, 8193, 65537}

func TestCollectivesOnAnyNumberOfRanks(t *testing.T) {
	withAndWithoutSingleCopy(t, func(t *testing.T, allowed bool) {
		for _, n := range unlessRacing([]int{1, 2, 3, 4, 7}, []int{2, 4}) {
			t.Run(fmt.Sprint(n), func(t *testing.T) {
				ranks(n, collective.WithSingleCopy(allowed)).OnHost(t, func(ctx context.Context, c *collective.Comm) error {
					return ranktest.Sweep(ctx, c, ranktest.Heap, counts...)
				})
			})
		}
	})
}

func TestCollectivesOfManyChunks(t *testing.T) {
	withAndWithoutSingleCopy(t, func(t *testing.T, allowed bool) {
		ranks(3, collective.WithSingleCopy(allowed)).Processes(t, func(ctx context.Context, c *collective.Comm) error {
			return ranktest.Sweep(ctx, c, ranktest.Heap, 300_001)
		})
	})
}

func TestCollectivesOnManyRanks(t *testing.T) {
	ranks(70).Goroutines(t, func(ctx context.Context, c *collective.Comm) error {
		return errors.Join(ranktest.Sweep(ctx, c, ranktest.Heap, 3, 40),
			ranktest.Collective{Kind: transport.Allreduce, Type: elem.TypeInt32, Op: elem.Sum, Count: 5000, Memory: ranktest.Heap}.Check(ctx, c),
			ranktest.Ring(ctx, c, ranktest.Heap, ranktest.Heap, elem.TypeUint8, 100_000))
	})
}

func TestCollectivesOnAllocMemory(t *testing.T) {
	withAndWithoutSingleCopy(t, func(t *testing.T, allowed bool) {
		ranks(3, collective.WithSingleCopy(allowed)).OnHost(t, func(ctx context.Context, c *collective.Comm) error {
			mixed := []ranktest.Memory{ranktest.Alloc, ranktest.Heap}[c.Rank()%2]
			return errors.Join(ranktest.Sweep(ctx, c, ranktest.Alloc, counts...), ranktest.Sweep(ctx, c, mixed, 4096, 65537))
		})
	})
}

// everyReduction checks each type with each op that fits it.
func everyReduction(memory ranktest.Memory, counts ...int) ranktest.Func {
	return func(ctx context.Context, c *collective.Comm) error {
		for _, t := range elem.Types() {
			for _, op := range elem.Ops() {
				for i := 0; i < len(counts) && op.Fits(t); i++ {
					call := ranktest.Collective{Kind: transport.Allreduce, Type: t, Op: op, Count: counts[i], Memory: memory, Aligned: i%2 == 0}
					if err := call.Check(ctx, c); err != nil {
						return err
					}
				}
			}
		}
		return nil
	}
}

func TestEveryTypeWithEveryOp(t *testing.T) {
	ranks(3).OnHost(t, everyReduction(ranktest.Heap, 1, 67, 3001, 20_001))
	inBothModes(t, func(t *testing.T, mode collective.Option) {
		ranks(3, mode).OnGPU(t, everyReduction(ranktest.Device, 67, 3001))
	})
}

func reduces[T collective.Element](ctx context.Context, c *collective.Comm, op collective.Op, inputs [3]T, want T) error {
	got, err := collective.AllreduceValue(ctx, c, inputs[c.Rank()], op)
	return errors.Join(err, equal(fmt.Sprint(op, inputs), fmt.Sprint(got), fmt.Sprint(want)))
}

func TestKnownReductions(t *testing.T) {
	half, brain, minusZero := collective.NewFloat16, collective.NewBFloat16, math.Copysign(0, -1)
	ranks(3).Goroutines(t, func(ctx context.Context, c *collective.Comm) error {
		return errors.Join(
			reduces(ctx, c, collective.Sum, [3]int8{100, 100, 1}, -55),
			reduces(ctx, c, collective.Prod, [3]int{2, -3, 7}, -42),
			reduces(ctx, c, collective.Min, [3]int16{4, -9, 2}, -9),
			reduces(ctx, c, collective.Max, [3]uint64{1, math.MaxUint64, 2}, math.MaxUint64),
			reduces(ctx, c, collective.Sum, [3]float64{1e17, 1, -1e17}, 0), // in rank order, the 1 is lost
			reduces(ctx, c, collective.Max, [3]float64{1, math.NaN(), 2}, math.NaN()),
			reduces(ctx, c, collective.Min, [3]float64{0, minusZero, 0}, minusZero),
			reduces(ctx, c, collective.Prod, [3]complex128{1i, 1i, 2 + 1i}, -2-1i),
			reduces(ctx, c, collective.Sum, [3]collective.Float16{half(2048), half(1), half(1)}, half(2050)), // rounded once
			reduces(ctx, c, collective.Sum, [3]collective.BFloat16{brain(256), brain(1), brain(1)}, brain(258)),
			reduces(ctx, c, collective.And, [3]bool{true, false, true}, false),
			reduces(ctx, c, collective.Or, [3]uint8{1, 4, 4}, 5),
			reduces(ctx, c, collective.Xor, [3]bool{true, true, true}, true),
		)
	})
}

func TestBarrierHoldsEveryRank(t *testing.T) {
	const n, rounds = 5, 20
	var arrived atomic.Int64
	ranks(n).Goroutines(t, func(ctx context.Context, c *collective.Comm) error {
		for round := range rounds {
			if round%n == c.Rank() {
				time.Sleep(4 * time.Millisecond) // long enough for the others to fall asleep
			}
			arrived.Add(1)
			if err := c.Barrier(ctx); err != nil {
				return err
			}
			if got := arrived.Load(); got < int64(n*(round+1)) {
				return fmt.Errorf("barrier %d let go after %d arrivals", round, got)
			}
		}
		return nil
	})
}

func TestAMismatchNamesBothCalls(t *testing.T) {
	ranks(2).Goroutines(t, func(ctx context.Context, c *collective.Comm) error {
		ints, floats := collective.Slice(make([]int32, 4)), collective.Slice(make([]float32, 4))
		return errors.Join(
			ranktest.Expect(c.Broadcast(ctx, ints, c.Rank()), collective.ErrMismatch,
				"rank 0 called Broadcast(4 int32, root 0)", "rank 1 called Broadcast(4 int32, root 1)"),
			ranktest.Expect(c.Broadcast(ctx, []collective.Buffer{ints, floats}[c.Rank()], 0), collective.ErrMismatch,
				"rank 0 called Broadcast(4 int32, root 0)", "rank 1 called Broadcast(4 float32, root 0)"),
			c.Broadcast(ctx, []collective.Buffer{nothing, ints.Sub(0, 0)}[c.Rank()], 0))
	})
}

// voter is an Offload that answers a Gather, on every rank, with one vote.
type voter struct{ all []byte }

func (*voter) Name() string { return "voter" }

func (*voter) Close() error { return nil }

func (v *voter) Start(c *transport.Call) transport.Task {
	if c.Kind != transport.Gather {
		return nil
	}
	v.all = make([]byte, c.Bytes()*c.Group.Size())
	return c.Group.Nest(c.Vote(c.Send.Host(), v.all))
}

// The built-in transports vote with a few bytes, but an added one may use any number.
func TestVotesOfAnySize(t *testing.T) {
	withAndWithoutSingleCopy(t, func(t *testing.T, allowed bool) {
		var voters [3]voter
		added := collective.WithTransport(func(_ context.Context, env transport.Env) (transport.Transport, error) {
			return &voters[env.Rank()], nil
		})
		ranks(len(voters), added, collective.WithSingleCopy(allowed)).Goroutines(t, func(ctx context.Context, c *collective.Comm) (err error) {
			for _, size := range []int{1, 41, 40_000, large + 1} {
				want := ranktest.Pattern(elem.TypeUint8, size*c.Size(), size)
				ballot, unused := collective.Slice(want[c.Rank()*size:][:size]), collective.Slice(make([]byte, len(want)))
				err = errors.Join(err, c.Gather(ctx, ballot, unused, 0))
				if !bytes.Equal(voters[c.Rank()].all, want) {
					return errors.Join(err, fmt.Errorf("wrong ballots of %d bytes", size))
				}
			}
			return err
		})
	})
}
