package collective_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/gpu"
	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/cuda/cudatest"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/ranktest"
	"github.com/gorun-hpc/gorun/transport"
)

func TestVFormsOnTheHost(t *testing.T) {
	for _, n := range []int{1, 2, 3, 5} {
		t.Run(fmt.Sprint(n), func(t *testing.T) {
			ranks(n, collective.WithSingleCopy(n != 3)).OnHost(t, func(ctx context.Context, c *collective.Comm) error {
				return errors.Join(ranktest.SweepUneven(ctx, c, ranktest.Heap, 0, 3, 2049, 40_001), ranktest.SweepUneven(ctx, c, ranktest.Alloc, 5000))
			})
		})
	}
}

func TestVFormsOnTheGPU(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode collective.Option) {
		ranks(3, mode).OnGPU(t, func(ctx context.Context, c *collective.Comm) error {
			return errors.Join(ranktest.SweepUneven(ctx, c, ranktest.Device, 0, 3, 50_001), ranktest.SweepUneven(ctx, c, ranktest.Pool, 1000))
		})
	})
}

func TestAlltoallvInPlaceOfManyPieces(t *testing.T) {
	ranks(2).Goroutines(t, func(ctx context.Context, c *collective.Comm) error {
		return ranktest.Uneven{
			Kind: transport.Alltoallv, Type: elem.TypeUint8, Memory: ranktest.Heap, InPlace: c.Rank() == 0,
			Count: func(a, b int) int { return 3 + (a^b)*17<<20 },
		}.Check(ctx, c)
	})
}

// With many partners, small parts travel in a regular collective and not one by one.
func TestManySmallPartsArePadded(t *testing.T) {
	ranks(14).Goroutines(t, func(ctx context.Context, c *collective.Comm) error {
		messages := func() int64 { return c.Stats().Transports["shm"].Sent + c.Stats().Transports["shm"].Received }
		err := ranktest.SweepUneven(ctx, c, ranktest.Heap, 4, 5, 16, 17, 64, 65, 256)
		return errors.Join(err, equal("bytes in messages", messages(), 0), ranktest.SweepUneven(ctx, c, ranktest.Heap, 257))
	})
}

func TestVFormsFollowEachPartsStream(t *testing.T) {
	job := ranks(2)
	job.Define = cudatest.DefineDawdle
	job.OnGPU(t, func(ctx context.Context, c *collective.Comm) error {
		w, err := newWorkbench(c)
		if err != nil {
			return err
		}
		const half = slowBytes / 2
		me, streams := c.Rank(), []gpu.Stream{w.writer, w.reader}
		var send []collective.Buffer
		for to, stream := range streams {
			at := w.data + gpu.Ptr(to*half)
			w.note(w.dawdler.Dawdle(cuda.Stream(stream)), w.device.Fill(at, byte(1+2*me+to), half, stream))
			send = append(send, collective.Device[byte](at, half).On(stream))
		}
		got := make([]byte, slowBytes)
		w.note(c.Alltoallv(ctx, send, collective.Device[byte](w.witnessed, slowBytes).Parts(half, half)), gpu.Download(w.device, got, w.witnessed))
		w.note(equal("the runs of bytes", slices.Compact(got), []byte{byte(1 + me), byte(3 + me)}))
		return w.close()
	})
}

func TestPartsThatDoNotFitAreAMismatch(t *testing.T) {
	for name, options := range map[string][]collective.Option{"shm": nil, "schedule": {ranktest.Scheduled()}} {
		t.Run(name, func(t *testing.T) {
			ranks(3, options...).Goroutines(t, func(ctx context.Context, c *collective.Comm) error {
				me, got := c.Rank(), make([]int32, 9)
				ones, recv := collective.Slice(slices.Repeat([]int32{1}, 9)), collective.Slice(got)
				differs := func(err error, words ...string) error { return ranktest.Expect(err, collective.ErrMismatch, words...) }
				on := func(rank int, odd, usual collective.Buffer) collective.Buffer {
					return map[bool]collective.Buffer{true: odd, false: usual}[me == rank]
				}
				swapped := [][]int{{1, 2, 3}, {1, 2, 3}, {2, 1, 3}}[me] // the totals agree
				refused := c.Allgatherv(ctx, ones.Sub(0, 1), recv.Parts(1, 1, 1)[:3-me/2])
				return errors.Join(
					ranktest.Expect(refused, []error{collective.ErrMismatch, collective.ErrInvalid}[me/2]),
					differs(c.Gatherv(ctx, ones.Sub(0, 2+me/2), recv.Parts(2, 2, 2), 1), "Gatherv", "rank 2 sends 3 int32 to rank 1, which expects 2 int32"),
					differs(c.Gatherv(ctx, on(1, nothing, ones.Sub(0, 2)), recv.Parts(2, 2, 2), 0), "rank 1 sends no elements to rank 0"),
					differs(c.Scatterv(ctx, ones.Parts(1, 1, 1), on(2, collective.Value(new(float32)), recv.Sub(0, 1)), 0), "expects 1 float32"),
					differs(c.Allgatherv(ctx, ones.Sub(0, 1+me), recv.Parts(swapped...)), "rank 0 sends 1 int32 to rank 2, which expects 2"),
					differs(c.Gatherv(ctx, nothing, recv.Parts(0, 0, 0), me/2), "Gatherv(root 0)", "Gatherv(root 1)"),
					equal("recv", got, make([]int32, 9)),
					ranktest.SweepUneven(ctx, c, ranktest.Heap, 3))
			})
		})
	}
}

func TestInvalidParts(t *testing.T) {
	ranks(2).Goroutines(t, func(ctx context.Context, c *collective.Comm) error {
		a, b := collective.Slice(make([]float64, 8)), collective.Slice(make([]float64, 8))
		list := func(parts ...collective.Buffer) []collective.Buffer { return parts }
		return errors.Join(
			invalid(c.Alltoallv(ctx, a.Parts(1), b.Parts(1, 1)), "Alltoallv", "send has 1 parts", "2 ranks"),
			invalid(c.Allgatherv(ctx, nothing, nil), "recv has 0 parts"),
			invalid(c.Scatterv(ctx, nil, nothing, 2), "root 2"),
			invalid(errorOf(c.Igatherv(nothing, nil, -1).Wait(ctx)), "Igatherv", "root -1"),
			invalid(c.Alltoallv(ctx, a.Parts(1, 8), b.Parts(1, 1)), "send[0]", "Parts: count 1 is 8, where 7 of 8"),
			invalid(c.Alltoallv(ctx, a.Parts(1, 1), b.Parts(-1, 1)), "recv[0]", "count 0 is -1"),
			invalid(c.Alltoallv(ctx, a.Parts(2, math.MaxInt), b.Parts(1, 1)), "count 1 is 9223372036854775807"),
			invalid(c.Alltoallv(ctx, a.Sub(0, 9).Parts(1, 1), b.Parts(1, 1)), "Sub(0, 9)"),
			invalid(c.Allgatherv(ctx, a.Sub(0, 3), b.Parts(2, 2)), "3 and 2 elements"),
			invalid(c.Allgatherv(ctx, collective.Value(new(int)), b.Parts(1, 1)), "send holds int64 and recv[0] holds float64"),
			invalid(c.Allgatherv(ctx, collective.Device[float64](256, 1), b.Parts(1, 1)), "on the GPU"),
			invalid(c.Allgatherv(ctx, a.Sub(0, 2), list(b.Sub(1, 3), b.Sub(0, 2))), "recv[1] and recv[0] overlap"),
			invalid(c.Allgatherv(ctx, b.Sub(1, 3), b.Parts(2, 2)), "recv[0] and send overlap"),
			invalid(c.Allgatherv(ctx, b.Parts(2, 2)[1-c.Rank()], b.Parts(2, 2)), "overlap"),
			invalid(c.Alltoallv(ctx, list(a.Sub(0, 1), b.Sub(1, 2)), b.Parts(1, 1)), "send[1] and recv[1] overlap"),
			invalid(c.Alltoallv(ctx, list(a, a), list(a, a)), "recv[0] and recv[1] overlap"),
			invalid(c.Scatterv(ctx, list(a, a), a, c.Rank()), "overlap"),
			c.Alltoallv(ctx, list(a.Sub(0, 2), a.Sub(0, 2)), b.Parts(2, 2)), // parts that are only read may
		)
	})
}

func TestAVFormThatIsGivenUp(t *testing.T) {
	ranks(3).OnHost(t, func(ctx context.Context, c *collective.Comm) error {
		if c.Rank() == 2 {
			return ranktest.Expect(errorOf(c.Recv(ctx, nothing, 0, 0)), collective.ErrRevoked)
		}
		if c.Rank() == 0 {
			ctx = briefly(ctx)
		}
		return ranktest.Expect(c.Allgatherv(ctx, nothing, make([]collective.Buffer, 3)), collective.ErrRevoked, "deadline")
	})
}
