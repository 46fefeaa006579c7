package collective_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/gpu"
	"github.com/gorun-hpc/gorun/internal/cuda/cudasim"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/ranktest"
	"github.com/gorun-hpc/gorun/transport"
)

func locAt[T float32 | float64 | int32 | int64 | int](value T, index int) collective.Loc[T] {
	return collective.Loc[T]{Value: value, Index: index}
}

func TestKnownMeansAndLocs(t *testing.T) {
	half, brain, minusZero, nan := collective.NewFloat16, collective.NewBFloat16, math.Copysign(0, -1), math.NaN()
	type (
		f64 = collective.Loc[float64]
		f32 = collective.Loc[float32]
	)
	ranks(3).OnHost(t, func(ctx context.Context, c *collective.Comm) error {
		return errors.Join(
			reduces(ctx, c, collective.Avg, [3]float64{1, 2, 2}, 5.0/3), // 5 times the rounded third is one bit less
			reduces(ctx, c, collective.Avg, [3]float64{1e17, 1, -1e17}, 0),
			reduces(ctx, c, collective.Avg, [3]float32{0x1p-149, 0x1p-149, 0x1p-149}, 0x1p-149),
			reduces(ctx, c, collective.Avg, [3]complex64{1, 2i, 5 + 7i}, 2+3i),
			reduces(ctx, c, collective.Avg, [3]collective.Float16{half(65504), half(65504), half(65504)}, half(65504)),
			reduces(ctx, c, collective.Avg, [3]collective.BFloat16{brain(256), brain(1), brain(1)}, brain(86)),
			reduces(ctx, c, collective.MinLoc, [3]f64{locAt(2.0, 0), locAt(-1.0, 9), locAt(-1.0, 4)}, locAt(-1.0, 4)),
			reduces(ctx, c, collective.MinLoc, [3]f64{locAt(0.0, 0), locAt(minusZero, 1), locAt(0.0, 2)}, locAt(minusZero, 1)),
			reduces(ctx, c, collective.MaxLoc, [3]f64{locAt(minusZero, 0), locAt(0.0, 2), locAt(0.0, 1)}, locAt(0.0, 1)),
			reduces(ctx, c, collective.MinLoc, [3]f64{locAt(math.Inf(-1), 0), locAt(nan, 2), locAt(-nan, 1)}, locAt(nan, 1)),
			reduces(ctx, c, collective.MaxLoc, [3]f32{locAt[float32](3, 0), locAt(float32(nan), 1), locAt[float32](4, 2)}, locAt(float32(nan), 1)),
			reduces(ctx, c, collective.MaxLoc, [3]collective.Loc[int]{locAt(-1, 0), locAt(7, 1), locAt(7, -5)}, locAt(7, -5)),
			reduces(ctx, c, collective.MinLoc, [3]collective.Loc[int32]{locAt[int32](1, 0), locAt[int32](-2, 1), locAt[int32](0, 2)}, locAt[int32](-2, 1)),
		)
	})
}

func TestMeansAndLocsRefuseOtherTypes(t *testing.T) {
	type defined collective.Loc[float64]
	ranks(2).Goroutines(t, func(ctx context.Context, c *collective.Comm) error {
		refuses := func(b collective.Buffer, op collective.Op, words ...string) error {
			return ranktest.Expect(c.Allreduce(ctx, b, b, op), collective.ErrInvalid, words...)
		}
		return errors.Join(
			refuses(collective.Slice([]int{1}), collective.Avg, "Avg cannot reduce int64"),
			refuses(collective.Slice([]float64{1}), collective.MinLoc, "MinLoc cannot reduce float64", "takes Loc[T]"),
			refuses(collective.Slice([]collective.Loc[int32]{{}}), collective.Min, "Min cannot reduce Loc[int32]"),
			refuses(collective.Records([]defined{{}}), collective.MaxLoc, "MaxLoc cannot reduce record", "not a type defined from it"),
			refuses(collective.Device[collective.Loc[float32]](260, 1), collective.MinLoc, "not aligned for Loc[float32]"),
		)
	})
}

// A byHand is a reduction with its inputs, and its result worked out in plain Go.
type byHand[T collective.Element] struct {
	op    elem.Op
	input func(rank, i int) T
	fold  func(column []T) T
}

// roughValue gives numbers whose sums round, and so differ with their order.
func roughValue(rank, i int) float32 { return float32((31*i+17*rank*rank)%1009-400) / 7 }

func sumByHand(column []float32) (sum float32) {
	for _, v := range column {
		sum += v
	}
	return sum
}

var reductionsByHand = []func(context.Context, *collective.Comm, ranktest.Collective, int) error{
	byHand[float32]{elem.Sum, roughValue, sumByHand}.check,
	byHand[float32]{elem.Avg, roughValue, func(column []float32) float32 { return sumByHand(column) / float32(len(column)) }}.check,
	byHand[collective.Float16]{
		elem.Avg,
		func(rank, i int) collective.Float16 { return collective.NewFloat16(700 * roughValue(rank, i)) }, // two may overflow
		func(column []collective.Float16) collective.Float16 {
			var sum float32
			for _, v := range column {
				sum += v.Float32()
			}
			return collective.NewFloat16(sum / float32(len(column)))
		},
	}.check,
	byHand[collective.Loc[float64]]{
		elem.MinLoc,
		func(rank, i int) collective.Loc[float64] {
			return locAt(float64(int(roughValue(rank, i))%3), (rank+i)%11)
		},
		func(column []collective.Loc[float64]) collective.Loc[float64] {
			return slices.MinFunc(column, func(a, b collective.Loc[float64]) int {
				return cmp.Or(cmp.Compare(a.Value, b.Value), a.Index-b.Index)
			})
		},
	}.check,
}

// check makes call, an Allreduce, a Scan or an Exscan, on buffers of about size bytes.
func (h byHand[T]) check(ctx context.Context, c *collective.Comm, call ranktest.Collective, size int) error {
	call.Type, call.Op = elem.TypeOf[T](), h.op
	call.Count = max(call.Type.Count(size), 1)
	column := make([]T, map[transport.Kind]int{transport.Allreduce: c.Size(), transport.Scan: c.Rank() + 1, transport.Exscan: c.Rank()}[call.Kind])
	const period = 1009
	input, want := make([]T, period), make([]T, period)
	for i := range period {
		for rank := range column {
			column[rank] = h.input(rank, i)
		}
		if input[i] = h.input(c.Rank(), i); len(column) > 0 {
			want[i] = h.fold(column)
		}
	}
	tiled := func(tile []T) []byte { return elem.Bytes(slices.Repeat(tile, call.Count/period+1)[:call.Count]) }
	before := tiled(make([]T, period))
	if call.InPlace {
		before = tiled(input)
	}
	in, err := ranktest.NewRegion(c, call.Memory, call.Type, tiled(input), false)
	if err != nil {
		return err
	}
	out, err := ranktest.NewRegion(c, call.Memory, call.Type, before, false)
	if err != nil {
		return err
	}
	send, after := in.Buffer, tiled(want)
	if call.InPlace {
		send = out.Buffer
	}
	if len(column) == 0 {
		after = before
	}
	if err := errors.Join(call.Run(ctx, c, send, out.Buffer), out.Check(after), in.Check(tiled(input)), in.Free(), out.Free()); err != nil {
		return fmt.Errorf("%+v on %d ranks: %w", call, c.Size(), err)
	}
	return nil
}

// checkByHand has each rank go its own way between working in place and not.
func checkByHand(memory ranktest.Memory, sizes ...int) ranktest.Func {
	return func(ctx context.Context, c *collective.Comm) error {
		turn := 0
		for _, size := range sizes {
			for _, check := range reductionsByHand {
				for _, kind := range []transport.Kind{transport.Allreduce, transport.Scan, transport.Exscan} {
					turn++
					call := ranktest.Collective{Kind: kind, Memory: memory, InPlace: (turn+c.Rank())%2 == 0, Nonblocking: turn%5 == 0}
					if err := check(ctx, c, call, size); err != nil {
						return err
					}
				}
			}
		}
		return nil
	}
}

func TestScansMeansAndLocsInSharedMemory(t *testing.T) {
	check := func(ctx context.Context, c *collective.Comm) error {
		// The largest take several chunks of a block, or several pieces of a slice.
		err := errors.Join(checkByHand(ranktest.Heap, 1, 5000, 270_000)(ctx, c), checkByHand(ranktest.Alloc, 34_000*c.Size())(ctx, c))
		for name, traffic := range c.Stats().Transports {
			err = errors.Join(err, equal("the use of "+name, traffic.Collective > 0, name == "shm"))
		}
		return err
	}
	t.Run("alone", func(t *testing.T) { ranks(1).Goroutines(t, check) })
	t.Run("goroutines", func(t *testing.T) { ranks(3).Goroutines(t, check) })
	t.Run("processes", func(t *testing.T) { ranks(6).Processes(t, check) })
}

func TestScansMeansAndLocsOnTheGPU(t *testing.T) {
	cudaipc := collective.WithGPUCollectives(collective.CUDAIPC)
	several := ranks(3, cudaipc, collective.WithPretendGPUPerRank(true))
	several.Machine = cudasim.Options{Devices: 3, PeerAccess: true}
	t.Run("one rank", func(t *testing.T) { ranks(1, cudaipc).OnGPU(t, checkByHand(ranktest.Device, 100)) })
	t.Run("one GPU", func(t *testing.T) { ranks(3, cudaipc).OnGPU(t, checkByHand(ranktest.Device, 1, 5000)) })
	t.Run("several", func(t *testing.T) { several.OnGPUProcesses(t, checkByHand(ranktest.Device, 1, 5000)) })
	t.Run("bounced", func(t *testing.T) {
		bouncing(3, cudaipc).OnGPUProcesses(t, checkByHand(ranktest.Device, smallBounce/4+100))
	})
	t.Run("staged", func(t *testing.T) {
		ranks(3, collective.WithGPUMode(collective.Staged)).OnGPUProcesses(t, checkByHand(ranktest.Device, 5000))
	})
}

func TestLocsOnTheGPUNeedOnlyGosAlignment(t *testing.T) {
	ranks(2).OnGPUProcesses(t, func(ctx context.Context, c *collective.Comm) error {
		d, err := c.GPU()
		if err != nil {
			return err
		}
		base, err := d.Alloc(64)
		if err != nil {
			return err
		}
		locs := []collective.Loc[int32]{locAt(int32(c.Rank()), 10+c.Rank()), locAt[int32](5, 20-c.Rank())}
		b := collective.Device[collective.Loc[int32]](base+8, len(locs))
		return errors.Join(gpu.Upload(d, base+8, locs), c.Allreduce(ctx, b, b, collective.MaxLoc), gpu.Download(d, locs, base+8),
			equal("the maxima", locs, []collective.Loc[int32]{locAt[int32](1, 11), locAt[int32](5, 19)}), d.Free(base))
	})
}
