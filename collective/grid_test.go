package collective_test

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/collective/collectivetest"
	"github.com/gorun-hpc/gorun/internal/ranktest"
)

func mustGrid(t testing.TB, c *collective.Comm, dims []int, periodic ...bool) *collective.Grid {
	t.Helper()
	g, err := c.Grid(t.Context(), dims, periodic)
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func wantAll(t testing.TB, checks ...error) {
	t.Helper()
	if err := errors.Join(checks...); err != nil {
		t.Error(err)
	}
}

func wantFailure(t testing.TB, err, want error, mention string) {
	t.Helper()
	wantAll(t, ranktest.Expect(err, want, mention))
}

func TestGridGeometry(t *testing.T) {
	const null = collective.ProcNull
	collectivetest.Run(t, 6, func(t testing.TB, c *collective.Comm) {
		g := mustGrid(t, c, []int{2, 0}, false, true)
		shift := func(axis, distance int) (ranks [2]int) {
			ranks[0], ranks[1] = g.Shift(axis, distance)
			return ranks
		}
		row, column := c.Rank()/3, c.Rank()%3
		left, right := row*3+(column+2)%3, row*3+(column+1)%3
		wantAll(t,
			equal("the rank", g.Rank(), c.Rank()),
			equal("Dims", g.Dims(), []int{2, 3}),
			equal("Coords", g.Coords(), []int{row, column}),
			equal("CoordsOf", [][]int{g.CoordsOf(5), g.CoordsOf(6), g.CoordsOf(null)}, [][]int{{1, 2}, nil, nil}),
			equal("RankOf", []int{g.RankOf(row, column), g.RankOf(1, -1), g.RankOf(0, 7), g.RankOf(1, math.MinInt)}, []int{c.Rank(), 5, 1, 4}),
			equal("RankOf outside", []int{g.RankOf(2, 1), g.RankOf(-1, 0), g.RankOf(math.MinInt, 0), g.RankOf(0)}, []int{null, null, null, -1}),
			equal("an open axis", shift(0, 1), [][2]int{{null, column + 3}, {column, null}}[row]),
			equal("past an open axis", [][2]int{shift(0, 2), shift(0, math.MinInt)}, [][2]int{{null, null}, {null, null}}),
			equal("a periodic axis", [][2]int{shift(1, 1), shift(1, -1), shift(1, math.MaxInt)}, [][2]int{{left, right}, {right, left}, {left, right}}),
			equal("no distance", shift(0, 0), [2]int{c.Rank(), c.Rank()}),
			equal("no axis", [][2]int{shift(2, 1), shift(-1, 1)}, [][2]int{{-1, -1}, {-1, -1}}),
			g.Close(), equal("open Comms", c.Stats().Comms, 0))
	})
}

func TestSubGrids(t *testing.T) {
	dims, periodic := []int{2, 3, 2}, []bool{false, true, false}
	collectivetest.Run(t, 12, func(t testing.TB, c *collective.Comm) {
		g := mustGrid(t, c, dims, periodic...)
		for _, axes := range [][]int{{}, {1}, {0, 2}, {2, 1}} {
			sub, err := g.Sub(t.Context(), axes...)
			if err != nil {
				t.Fatal(err)
			}
			members := make([]int, sub.Size())
			wantAll(t, sub.Allgather(t.Context(), collective.Slice([]int{g.Rank()}), collective.Slice(members)))
			size := 1
			for i, axis := range axes {
				size *= dims[axis]
				source, _ := sub.Shift(i, dims[axis])
				wantAll(t, equal("the length", sub.Dims()[i], dims[axis]), equal("Periodic", sub.Periodic()[i], periodic[axis]),
					equal("periodic", source == sub.Rank(), periodic[axis]))
			}
			for rank, member := range members {
				want := g.Coords()
				for i, axis := range axes {
					want[axis] = sub.CoordsOf(rank)[i]
				}
				wantAll(t, equal(fmt.Sprintf("along %v, the place of rank %d", axes, rank), g.CoordsOf(member), want))
			}
			wantAll(t, equal("the size", sub.Size(), size), sub.Close())
		}
	})
}

func TestBadGrids(t *testing.T) {
	collectivetest.Run(t, 4, func(t testing.TB, c *collective.Comm) {
		g := mustGrid(t, c, []int{0, 0})
		grid := func(dims []int, periodic ...bool) error { return errorOf(c.Grid(t.Context(), dims, periodic)) }
		sub := func(axes ...int) error { return errorOf(g.Sub(t.Context(), axes...)) }
		if c.Rank() != 1 {
			for range 4 {
				wantFailure(t, grid([]int{2, 2}), collective.ErrMismatch, "Grid: ")
			}
			for range 3 {
				wantFailure(t, sub(0), collective.ErrMismatch, "Sub: ")
			}
		} else {
			wantFailure(t, grid([]int{3, 0}), collective.ErrInvalid, "do not divide 4")
			wantFailure(t, grid([]int{2, 2}, true), collective.ErrInvalid, "periodic has 1")
			wantFailure(t, grid([]int{4, 1}), collective.ErrMismatch, "rank 1 has dimensions [4 1]")
			wantFailure(t, grid([]int{2, 2}, true, false), collective.ErrMismatch, "periodic [true false]")
			wantFailure(t, sub(2), collective.ErrInvalid, "no axis 2")
			wantFailure(t, sub(0, 0), collective.ErrInvalid, "twice")
			wantFailure(t, sub(1), collective.ErrMismatch, "axes [1]")
		}
		wantAll(t, equal("open Comms", c.Stats().Comms, 1), grid([]int{2, 2}), sub(0))
	})
}

func TestTheWarningNamesTheLineThatLeaksGrids(t *testing.T) {
	defer slog.SetDefault(slog.Default())
	_, _, line, _ := runtime.Caller(0)
	for i, leak := range []func(testing.TB, *collective.Grid) error{
		func(t testing.TB, g *collective.Grid) error { return errorOf(g.Grid(t.Context(), nil, nil)) },
		func(t testing.TB, g *collective.Grid) error { return errorOf(g.Sub(t.Context())) },
		func(t testing.TB, g *collective.Grid) error { return errorOf(g.SplitByMachine(t.Context())) },
	} {
		var log bytes.Buffer
		slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
		collectivetest.Run(t, 1, func(t testing.TB, c *collective.Comm) {
			for _, g := range slices.Repeat([]*collective.Grid{mustGrid(t, c, nil)}, 1000) {
				wantAll(t, leak(t, g))
			}
		})
		if want := fmt.Sprintf("grid_test.go:%d ", line+2+i); !strings.Contains(log.String(), want) {
			t.Errorf("the log lacks %q: %s", want, &log)
		}
	}
}
