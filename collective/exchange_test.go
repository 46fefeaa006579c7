package collective_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/collective/collectivetest"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/ranktest"
)

// A halo is one rank's block of a 3-D array, inside a layer of ghost cells.
type halo struct {
	*ranktest.Region
	dims [3]int
	want []int64
}

// newHalo numbers the cells of the whole array from base, and sets ghosts to -1. After
// an exchange each ghost should hold the number of the cell that it stands for, if any.
// Those on edges and corners count only if diagonal is set.
func newHalo(g *collective.Grid, memory ranktest.Memory, inner [3]int, base int, diagonal bool) (h *halo, err error) {
	h = &halo{dims: [3]int{inner[0] + 2, inner[1] + 2, inner[2] + 2}}
	cells, coords := make([]int64, h.dims[0]*h.dims[1]*h.dims[2]), g.Coords()
	h.want = slices.Clone(cells)
	for i := range cells {
		owner, number, ghostly := [3]int(coords), 0, 0
		for axis, at := range [3]int{i / h.dims[2] / h.dims[1], i / h.dims[2] % h.dims[1], i % h.dims[2]} {
			if step := (at-1+inner[axis])/inner[axis] - 1; step != 0 {
				owner[axis] += step
				ghostly++
			}
			number = number*inner[axis] + (at-1+inner[axis])%inner[axis]
		}
		cells[i], h.want[i] = -1, -1
		if rank := g.RankOf(owner[:]...); rank != collective.ProcNull && (diagonal || ghostly < 2) {
			h.want[i] = int64(base + number*g.Size() + rank)
		}
		if ghostly == 0 {
			cells[i] = h.want[i]
		}
	}
	h.Region, err = ranktest.NewRegion(g.Comm, memory, elem.TypeInt64, elem.Bytes(cells), false)
	return h, err
}

// layers returns whole faces if diagonal is set, and else their insides.
func (h *halo) layers(depth int, diagonal bool) (all []collective.Buffer) {
	for axis, n := range h.dims {
		for _, at := range []int{depth, n - 1 - depth} {
			lo, hi := [3]int{1, 1, 1}, [3]int{h.dims[0] - 1, h.dims[1] - 1, h.dims[2] - 1}
			lo[axis], hi[axis] = at, at+1
			layer := h.Box(h.dims, lo, hi)
			if diagonal {
				layer = h.Face(h.dims, axis, at)
			}
			all = append(all, layer)
		}
	}
	return all
}

// exchangeHalos has two exchanges in flight, and runs a third meanwhile.
func exchangeHalos(ctx context.Context, g *collective.Grid, memory ranktest.Memory, inner [3]int) (err error) {
	var halos []*halo
	var requests []*collective.Request
	for i, diagonal := range []bool{true, false, true} {
		h, newErr := newHalo(g, memory, inner, i<<32, diagonal)
		if newErr != nil {
			return newErr
		}
		halos = append(halos, h)
	}
	for i, h := range halos[:2] {
		send, recv := h.layers(1, i == 0), h.layers(0, i == 0)
		requests = append(requests, g.Iexchange(send, recv))
		clear(send)
		clear(recv)
	}
	err = errors.Join(g.Exchange(ctx, halos[2].layers(1, true), halos[2].layers(0, true)), collective.Waitall(ctx, requests...))
	for _, h := range halos {
		err = errors.Join(err, h.Check(elem.Bytes(h.want)), h.Free())
	}
	return err
}

// onGrids exchanges halos on each grid, with the axes periodic that a mask names.
func onGrids(memory ranktest.Memory, inner [3]int, masks []int, grids ...[]int) ranktest.Func {
	return func(ctx context.Context, c *collective.Comm) error {
		for _, dims := range grids {
			for _, mask := range masks {
				g, err := c.Grid(ctx, dims, []bool{mask&4 != 0, mask&2 != 0, mask&1 != 0})
				if err == nil {
					err = errors.Join(exchangeHalos(ctx, g, memory, inner), g.Close())
				}
				if err != nil {
					return fmt.Errorf("dimensions %v, periodic %03b: %w", dims, mask, err)
				}
			}
		}
		return nil
	}
}

func TestExchangeFillsGhostCells(t *testing.T) {
	small, all := [3]int{2, 1, 3}, []int{0, 1, 2, 3, 4, 5, 6, 7}
	ranks(1).Goroutines(t, onGrids(ranktest.Heap, small, all, []int{1, 1, 1}))
	ranks(6).OnHost(t, onGrids(ranktest.Heap, small, all, []int{3, 1, 2}, []int{1, 2, 3}))
	ranks(8).Goroutines(t, onGrids(ranktest.Heap, small, []int{0, 7}, []int{2, 2, 2}))
	t.Run("large", func(t *testing.T) {
		ranks(2).OnHost(t, onGrids(ranktest.Heap, [3]int{34, 34, 34}, []int{7}, []int{1, 2, 1}))
	})
}

func TestExchangeOnTheGPU(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode collective.Option) {
		ranks(2, mode).OnGPU(t, onGrids(ranktest.Device, [3]int{3, 4, 5}, []int{3, 7}, []int{2, 1, 1}, []int{1, 1, 2}))
	})
}

func TestExchangeRefusesABadDevicePointer(t *testing.T) {
	ranks(2).Simulated(t, func(ctx context.Context, c *collective.Comm) error {
		g, err := c.Grid(ctx, []int{0}, []bool{true})
		if err != nil {
			return err
		}
		region, err := ranktest.NewRegion(c, ranktest.Device, elem.TypeInt64, make([]byte, 32), false)
		if err != nil {
			return err
		}
		b, want := region.Parts(1, 1, 1, 1), collective.ErrMismatch
		if c.Rank() == 0 {
			b[3], want = collective.Device[int64](8, 1), collective.ErrInvalid
		}
		return errors.Join(ranktest.Expect(g.Exchange(ctx, b[:2], b[2:]), want), tradeRanks(ctx, g, 1), region.Free())
	})
}

// tradeRanks exchanges count copies of each rank's number on a periodic line.
func tradeRanks(ctx context.Context, g *collective.Grid, count int) error {
	mine, got := collective.Slice(slices.Repeat([]int{g.Rank()}, count)), make([]int, 2*count)
	if err := g.Exchange(ctx, []collective.Buffer{mine, mine}, collective.Slice(got).Parts(count, count)); err != nil {
		return err
	}
	lower, upper := g.Shift(0, 1)
	return equal("the neighbours", []int{got[0], got[2*count-1]}, []int{lower, upper})
}

func TestExchangeNeverMeetsMessages(t *testing.T) {
	collectivetest.Run(t, 2, func(t testing.TB, c *collective.Comm) {
		g := mustGrid(t, c, []int{0}, true)
		// So many that matching uses its index.
		for _, waiting := range []int{0, 100} {
			var requests []*collective.Request
			for range waiting {
				requests = append(requests, g.Irecv(nothing, 1-g.Rank(), 1))
			}
			message := make([]byte, 5)
			requests = append(requests, g.Irecv(collective.Slice(message), collective.AnySource, collective.AnyTag))
			wantAll(t, tradeRanks(t.Context(), g, 1))
			for range waiting {
				wantAll(t, g.Send(t.Context(), nothing, 1-g.Rank(), 1))
			}
			wantAll(t, g.Send(t.Context(), collective.Slice([]byte("hello")), 1-g.Rank(), 0),
				collective.Waitall(t.Context(), requests...), equal("the message", string(message), "hello"))
		}
	})
}

func TestExchangeWithBadArguments(t *testing.T) {
	collectivetest.Run(t, 4, func(t testing.TB, c *collective.Comm) {
		g := mustGrid(t, c, []int{0}, true)
		for _, count := range []int{1, large / 8} {
			b := collective.Slice(slices.Repeat([]int{g.Rank()}, 4*count)).Parts(count, count, count, count)
			for _, bad := range []struct {
				reason     string
				send, recv []collective.Buffer
			}{
				{"not two for each", b[:1], b[2:]},
				{"not two for each", b[:2], nil},
				{"send[1]", []collective.Buffer{b[0], b[1].Sub(1, 0)}, b[2:]},
				{"recv[0]", b[:2], []collective.Buffer{b[2].Sub(1, 0), b[3]}},
				{"overlaps", b[:2], b[1:3]},
				{"overlaps", b[1:3], b[:2]},
				{"overlaps", b[:2], []collective.Buffer{b[0], b[3]}},
				{"overlaps", b[:2], []collective.Buffer{b[2], b[2]}},
			} {
				switch g.Rank() {
				case 0:
					wantFailure(t, g.Exchange(t.Context(), bad.send, bad.recv), collective.ErrInvalid, bad.reason)
					wantFailure(t, errorOf(g.Iexchange(bad.send, bad.recv).Wait(t.Context())), collective.ErrInvalid, "Iexchange: ")
				case 2:
					wantAll(t, tradeRanks(t.Context(), g, count), tradeRanks(t.Context(), g, count))
				default:
					wantFailure(t, tradeRanks(t.Context(), g, count), collective.ErrMismatch, "Exchange: axis 0: ranks disagree: rank 0 sent nothing")
					wantFailure(t, errorOf(g.Iexchange(b[:2], b[2:]).Wait(t.Context())), collective.ErrMismatch, "Iexchange: axis 0")
				}
			}
			wantAll(t, tradeRanks(t.Context(), g, count))
		}
	})
}

func TestExchangeOfOtherLengthsAndTypes(t *testing.T) {
	collectivetest.Run(t, 2, func(t testing.TB, c *collective.Comm) {
		g := mustGrid(t, c, []int{0}, true)
		wantFailure(t, tradeRanks(t.Context(), g, 1+g.Rank()), collective.ErrMismatch, fmt.Sprintf("sent %d int64", 2-g.Rank()))
		err := g.Exchange(t.Context(), collective.Slice(make([]int64, 2)).Parts(1, 1), collective.Slice(make([]float64, 2)).Parts(1, 1))
		wantFailure(t, err, collective.ErrMismatch, "holds 1 float64")
		wantAll(t, tradeRanks(t.Context(), g, 1))
	})
}

// Rank 3 is no neighbour of rank 0, but would get a corner from it.
func TestAFailedExchangePassesOnNoStaleCorners(t *testing.T) {
	collectivetest.Run(t, 4, func(t testing.TB, c *collective.Comm) {
		g := mustGrid(t, c, []int{2, 2, 1})
		h, err := newHalo(g, ranktest.Heap, [3]int{2, 2, 2}, 0, true)
		if err != nil {
			t.Fatal(err)
		}
		if g.Rank() == 0 {
			wantFailure(t, g.Exchange(t.Context(), nil, nil), collective.ErrInvalid, "")
		} else {
			wantFailure(t, g.Exchange(t.Context(), h.layers(1, true), h.layers(0, true)), collective.ErrMismatch, "sent nothing")
		}
		wantAll(t, g.Exchange(t.Context(), h.layers(1, true), h.layers(0, true)), h.Check(elem.Bytes(h.want)))
	})
}

func TestExchangeEndsWithItsGrid(t *testing.T) {
	collectivetest.Run(t, 2, func(t testing.TB, c *collective.Comm) {
		cancelled, closed := mustGrid(t, c, []int{0}, true), mustGrid(t, c, []int{0}, true)
		b := collective.Slice(make([]byte, 4*large)).Parts(large, large, large, large)
		if c.Rank() == 0 {
			wantFailure(t, tradeRanks(briefly(t.Context()), cancelled, 1), context.DeadlineExceeded, "Exchange: ")
			r := closed.Iexchange(b[:2], b[2:])
			wantAll(t, closed.Close(), c.Barrier(t.Context()))
			wantFailure(t, errorOf(r.Wait(t.Context())), collective.ErrClosed, "")
		} else {
			wantFailure(t, errorOf(cancelled.Recv(t.Context(), nothing, 0, 0)), collective.ErrRevoked, "")
			wantAll(t, c.Barrier(t.Context()))
			wantFailure(t, closed.Exchange(t.Context(), b[:2], b[2:]), collective.ErrPeerFailed, "")
		}
	})
}

func TestSmallExchangesDoNotAllocate(t *testing.T) {
	collectivetest.Run(t, 1, func(t testing.TB, c *collective.Comm) {
		g, b := mustGrid(t, c, []int{1, 1}, true, true), collective.Slice(make([]int, 8)).Parts(1, 1, 1, 1, 1, 1, 1, 1)
		var err error
		allocations := testing.AllocsPerRun(100, func() { err = errors.Join(err, g.Exchange(t.Context(), b[:4], b[4:])) })
		wantAll(t, err, equal("allocations", allocations, 0))
	})
}
