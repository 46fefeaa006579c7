package collective_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/ranktest"
)

// A stridedEnd is how one end of a message keeps it.
type stridedEnd struct {
	memory  ranktest.Memory
	strided bool
}

func (e stridedEnd) region(c *collective.Comm, random *rand.Rand, t elem.Type, content []byte) (*ranktest.Region, error) {
	gaps := ranktest.RandomGaps(random)
	if len(content) > 100_000 {
		gaps.Run *= 32 // the race detector makes every run slow
	}
	if !e.strided {
		gaps = ranktest.Gaps{}
	}
	return ranktest.NewStridedRegion(c, e.memory, t, content, random.IntN(2) == 0, gaps)
}

// stridedRing is ranktest.Ring with gaps that differ from rank to rank. The receive has room to spare.
func stridedRing(ctx context.Context, c *collective.Comm, from, to stridedEnd, t elem.Type, count int) error {
	random := rand.New(rand.NewPCG(uint64(count), uint64(c.Rank())))
	left, right := (c.Rank()+c.Size()-1)%c.Size(), (c.Rank()+1)%c.Size()
	mine, want := ranktest.Pattern(t, count, c.Rank()), ranktest.Pattern(t, count+50, -1)
	send, sendErr := from.region(c, random, t, mine)
	recv, recvErr := to.region(c, random, t, want)
	if err := errors.Join(sendErr, recvErr); err != nil {
		return err
	}
	sending := c.Isend(send.Buffer, right, 0)
	status, err := c.Recv(ctx, recv.Buffer, left, 0)
	copy(want, ranktest.Pattern(t, count, left))
	if err := errors.Join(err, collective.Waitall(ctx, sending), equal("the count", status.Count, count),
		recv.Check(want), send.Check(mine), send.Free(), recv.Free()); err != nil {
		return fmt.Errorf("%d %v from %+v to %+v: %w", count, t, from, to, err)
	}
	return nil
}

// stridedRings tries each size, in bytes, with gaps at either end and at both. Its
// types are the widest that divide the sizes, up to float64.
func stridedRings(ctx context.Context, c *collective.Comm, from, to ranktest.Memory, sizes ...int) error {
	for _, size := range sizes {
		t := [8]elem.Type{0: elem.TypeFloat64, 2: elem.TypeInt16, 4: elem.TypeFloat32, 6: elem.TypeInt16}[size%8]
		if size%2 != 0 {
			t = elem.TypeUint8
		}
		for _, gaps := range [][2]bool{{true, false}, {false, true}, {true, true}} {
			if err := stridedRing(ctx, c, stridedEnd{from, gaps[0]}, stridedEnd{to, gaps[1]}, t, t.Count(size)); err != nil {
				return err
			}
		}
	}
	return nil
}

func TestStridedHostMessages(t *testing.T) {
	ranks(2).OnHost(t, func(ctx context.Context, c *collective.Comm) error {
		// Around the largest eager message, a frame, and what one poll sends.
		return errors.Join(
			stridedRings(ctx, c, ranktest.Heap, ranktest.Heap, 0, 1, 36, 8<<10, 8<<10+1, 32<<10, 32<<10+2, 64<<10+4, large+8),
			stridedRings(ctx, c, ranktest.Alloc, ranktest.Alloc, 8<<10+8))
	})
}

// All the columns of a matrix are on their way at once, and more than a link holds.
func TestInterleavedBuffersInFlightTogether(t *testing.T) {
	for _, shape := range []struct{ rows, columns int }{{1000, 50}, {30_000, 3}} {
		ranks(2).Goroutines(t, func(ctx context.Context, c *collective.Comm) error {
			// Even columns are sent, and odd ones received.
			width, peer := 2*shape.columns, 1-c.Rank()
			matrix := make([]int32, shape.rows*width)
			for i := range matrix {
				matrix[i] = int32(2*i + c.Rank())
			}
			column := func(j int) collective.Buffer { return collective.Slice(matrix[j:]).Strided(shape.rows, 1, width) }
			var requests []*collective.Request
			for j := range shape.columns {
				requests = append(requests, c.Isend(column(2*j), peer, j))
			}
			for j := range shape.columns {
				requests = append(requests, c.Irecv(column(2*j+1), peer, j))
			}
			err := collective.Waitall(ctx, requests...)
			for i, got := range matrix {
				if want := int32(2*(i&^1) + (c.Rank() ^ i&1)); got != want {
					return errors.Join(err, fmt.Errorf("element %d is %d, want %d", i, got, want))
				}
			}
			return err
		})
	}
}

// The small messages are packed while a frame of the large one waits for room in the link.
func TestSmallStridedMessagesPassALargeOne(t *testing.T) {
	ranks(1).Goroutines(t, func(ctx context.Context, c *collective.Comm) (err error) {
		const runs = large / 64
		array, got := ranktest.Pattern(elem.TypeUint8, 65*runs, 0), make([]byte, large)
		sending, receiving := c.Isend(collective.Slice(array).Strided(runs, 64, 65), 0, 0), c.Irecv(collective.Slice(got), 0, 0)
		for err == nil && !receiving.Test() {
			pair := make([]int, 2)
			_, err = c.Sendrecv(ctx, collective.Slice([]int{1, 2, 3}).Strided(2, 1, 2), 0, 1, collective.Slice(pair), 0, 1)
			err = errors.Join(err, equal("the small message", pair, []int{1, 3}))
		}
		err = errors.Join(err, collective.Waitall(ctx, sending, receiving))
		for i := 0; i < runs && err == nil; i++ {
			err = equal("a run", got[64*i:][:64], array[65*i:][:64])
		}
		return err
	})
}

func TestFacesOfOneArrayInOneSendrecv(t *testing.T) {
	ranks(1).Goroutines(t, func(ctx context.Context, c *collective.Comm) error {
		cells, dims := []int{0, 1, 2, 3, 4, 5, 6, 7}, [3]int{2, 2, 2}
		exchange := func(axis, index int) error {
			array := collective.Slice(cells)
			return errorOf(c.Sendrecv(ctx, array.Face(dims, 2, 1), 0, 0, array.Face(dims, axis, index), 0, 0))
		}
		return errors.Join(ranktest.Expect(exchange(1, 0), collective.ErrInvalid, "overlap"), // they share an edge
			exchange(2, 0), equal("the array", cells, []int{1, 1, 3, 3, 5, 5, 7, 7}))
	})
}

func TestSmallStridedMessagesDoNotAllocate(t *testing.T) {
	ranks(1).Processes(t, func(ctx context.Context, c *collective.Comm) (err error) {
		array, dims := collective.Slice(make([]float64, 1000)), [3]int{10, 10, 10}
		in, out := array.Face(dims, 2, 1), array.Face(dims, 2, 9)
		allocations := testing.AllocsPerRun(200, func() {
			err = errors.Join(err, c.Send(ctx, in.Sub(3, 90), 0, 0), errorOf(c.Recv(ctx, out, 0, 0)))
		})
		return errors.Join(err, equal("allocations", allocations, 0))
	})
}

func TestBadLayouts(t *testing.T) {
	b, cube, none := collective.Slice(make([]int32, 64)), [3]int{4, 4, 4}, [3]int{}
	const huge = math.MaxInt
	ranks(1).Goroutines(t, func(ctx context.Context, c *collective.Comm) (err error) {
		for _, bad := range []struct {
			collective.Buffer
			reason string
		}{
			{b.Strided(2, 3, 2), "Strided(2, 3, 2) of 64 elements: the stride is less than"},
			{b.Strided(2, 1, -1), "negative"},
			{b.Strided(-1, 1, 1), "negative"},
			{b.Strided(0, -1, 1), "negative"},
			{b.Strided(9, 1, 8), "past the end"},
			{b.Strided(1, 65, 65), "past the end"},
			{b.Strided(3, 1, huge), "past the end"},
			{b.Strided(1<<62+1, 1, 4), "past the end"},
			{nothing.Strided(1, 1, 1), "past the end"},
			{b.Strided(8, 1, 8).Strided(2, 1, 2), "gaps already"},
			{b.Face(cube, 2, 0).Box([3]int{1, 4, 4}, none, none), "gaps already"},
			{b.Strided(8, 1, 8).Sub(0, 9), "Sub(0, 9) of 8 elements"},
			{b.Sub(1, 0).Strided(1, 1, 1).Box(cube, none, cube).Face(cube, 3, 0), "Sub(1, 0)"},
			{b.Box([3]int{4, 4, 5}, none, none), "past the end"},
			{b.Box([3]int{1 << 32, 1 << 32, 1}, none, [3]int{1, 1, 1}), "past the end"},
			{b.Face([3]int{2, 2, 2}, 0, 0), "shorter than the buffer"}, // as when the ghosts are forgotten
			{b.Box([3]int{-4, -4, 4}, none, none), "negative"},
			{b.Box(cube, [3]int{0, -1, 0}, cube), "outside"},
			{b.Box(cube, none, [3]int{4, 4, 5}), "Box([4 4 4], [0 0 0], [4 4 5]) of 64 elements: the box reaches outside"},
			{b.Box(cube, cube, none), "ends before it starts"},
			{b.Face(cube, 3, 0), "Face([4 4 4], 3, 0) of 64 elements: the axis"},
			{b.Face(cube, -1, 0), "the axis"},
			{b.Face(cube, 1, 4), "the index"},
			{b.Face([3]int{huge, huge, huge}, 1, huge-1), "past the end"},
			{collective.Device[byte](1<<20, huge).Strided(2, 1, huge-1), "larger than any memory"},
		} {
			err = errors.Join(err, ranktest.Expect(c.Send(ctx, bad.Buffer, 0, 0), collective.ErrInvalid, bad.reason),
				ranktest.Expect(c.Broadcast(ctx, bad.Buffer, 0), collective.ErrInvalid, bad.reason))
		}
		return errors.Join(err, c.Broadcast(ctx, b.Strided(1, 2, huge), 0), c.Broadcast(ctx, nothing.Box(none, none, none), 0),
			ranktest.Expect(c.Allreduce(ctx, b.Strided(8, 2, 8), b.Sub(1, 64).Strided(8, 2, 8), collective.Sum), collective.ErrInvalid, "off by 4 bytes"),
			ranktest.Expect(c.Allreduce(ctx, b.Strided(8, 1, 8), b.Strided(8, 1, 7), collective.Sum), collective.ErrInvalid, "different gaps"))
	})
}
