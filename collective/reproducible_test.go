package collective_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/nccl/nccltest"
	"github.com/gorun-hpc/gorun/internal/ranktest"
)

// termsOf returns numbers of such different sizes that their sum shows its order.
// A shorter run is the start of a longer one.
func termsOf(rank, n int) []float32 {
	random := rand.New(rand.NewPCG(7, uint64(rank)))
	terms := make([]float32, n)
	for i := range terms {
		terms[i] = float32(math.Ldexp(random.NormFloat64(), random.IntN(8)))
	}
	return terms
}

func leftToRight(size, n int) []float32 {
	sum := termsOf(0, n)
	for rank := 1; rank < size; rank++ {
		addTerms(sum, termsOf(rank, n))
	}
	return sum
}

func addTerms(acc, in []float32) {
	for i := range acc {
		acc[i] += in[i]
	}
}

func sumsLeftToRight(memory ranktest.Memory) ranktest.Func {
	return func(ctx context.Context, c *collective.Comm) (err error) {
		for _, n := range []int{1, 100, 40_001} {
			for _, op := range []collective.Op{collective.Sum, collective.NewOp(addTerms, true)} {
				r, newErr := ranktest.NewRegion(c, memory, elem.TypeFloat32, elem.Bytes(termsOf(c.Rank(), n)), false)
				if newErr != nil {
					return newErr
				}
				err = errors.Join(err, c.Allreduce(ctx, r.Buffer, r.Buffer, op), r.Check(elem.Bytes(leftToRight(c.Size(), n))),
					r.Write(elem.Bytes(termsOf(c.Rank(), n))),
					c.Scan(ctx, r.Buffer, r.Buffer, op), r.Check(elem.Bytes(leftToRight(c.Rank()+1, n))), r.Free())
			}
		}
		return err
	}
}

func TestReproducibleBitsAreTheSameEverywhere(t *testing.T) {
	const n = 5
	reproducible := collective.WithReproducible(true)
	t.Run("shm", func(t *testing.T) { ranks(n, reproducible).OnHost(t, sumsLeftToRight(ranktest.Heap)) })
	t.Run("alloc", func(t *testing.T) { ranks(n, reproducible).Processes(t, sumsLeftToRight(ranktest.Alloc)) })
	t.Run("schedule", func(t *testing.T) {
		ranks(n, reproducible, ranktest.Scheduled()).Goroutines(t, sumsLeftToRight(ranktest.Heap))
	})
	t.Run("cudaipc", func(t *testing.T) { ranks(n, reproducible).OnGPUProcesses(t, sumsLeftToRight(ranktest.Device)) })
	t.Run("bounce", func(t *testing.T) { ranks(n, reproducible).OnGPUProcesses(t, sumsLeftToRight(ranktest.Pool)) })
	t.Run("staged-schedule", func(t *testing.T) {
		ranks(n, reproducible, collective.WithGPUMode(collective.Staged), ranktest.Scheduled()).OnGPUProcesses(t, sumsLeftToRight(ranktest.Device))
	})
	t.Run("gpu-per-rank", func(t *testing.T) { nccltest.OnNCCL(t, ranks(n, reproducible), sumsLeftToRight(ranktest.Device)) })
}

// Without the setting a schedule picks its own order, but one for all ranks and every run.
func TestEveryRankAndRunGetsTheSameBits(t *testing.T) {
	for _, n := range []int{6, 7} {
		for _, count := range []int{100, 40_001} {
			var results [2][7][]float32
			for run := range results {
				ranks(n, ranktest.Scheduled()).Goroutines(t, func(ctx context.Context, c *collective.Comm) error {
					sum := termsOf(c.Rank(), count)
					results[run][c.Rank()] = sum
					return c.Allreduce(ctx, collective.Slice(sum), collective.Slice(sum), collective.Sum)
				})
			}
			name := fmt.Sprintf("%d elements on %d ranks", count, n)
			if all := slices.Concat(results[0][:n], results[1][:n]); len(slices.CompactFunc(all, slices.Equal)) != 1 {
				t.Errorf("%s: the results differ", name)
			}
			if slices.Equal(results[0][0], leftToRight(n, count)) {
				t.Errorf("%s: the order was left to right, so these terms cannot show what the setting does", name)
			}
		}
	}
}

func TestRanksMustAgreeOnReproducible(t *testing.T) {
	output, err := ranks(2).Launch(t, func() {
		collective.Main(func(context.Context, *collective.Comm) error { return nil }, collective.WithReproducible(os.Getenv("GORUN_RANK") == "0"))
	})
	if err == nil || !strings.Contains(output, "reproducible true") || !strings.Contains(output, "reproducible false") {
		t.Errorf("got %v, and the output %q", err, output)
	}
}
