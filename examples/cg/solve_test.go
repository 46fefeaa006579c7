package main

import (
	"log"
	"slices"
	"strings"
	"testing"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/collective/collectivetest"
	"github.com/gorun-hpc/gorun/examples/internal/nas"
)

func TestExactFirstIteration(t *testing.T) {
	brief := classes["S"]
	brief.iterations = 1
	testExact(t, brief)
}

// testExact checks that every rank gets the same bits, however many there are.
func testExact(t *testing.T, problem class) {
	// Residuals are nothing but rounding errors, so the progress lines show a
	// difference that zeta may happen to hide.
	type outcome struct {
		zeta     float64
		progress string
	}
	var alone outcome
	for _, ranks := range rankCounts {
		outcomes := make([]outcome, ranks)
		collectivetest.Run(t, ranks, func(t testing.TB, c *collective.Comm) {
			var progress strings.Builder
			s := newSolver(c, options{class: problem, exact: true})
			zeta, err := s.eigenvalue(t.Context(), log.New(&progress, "", 0))
			if err != nil {
				t.Fatal(err)
			}
			outcomes[c.Rank()] = outcome{zeta, progress.String()}
		})
		if ranks == 1 {
			alone = outcomes[0]
		}
		for rank, got := range outcomes {
			if got != alone {
				t.Fatalf("rank %d of %d has\n%v\nand one rank alone\n%v", rank, ranks, got, alone)
			}
		}
	}
}

func TestMoreRanksThanRows(t *testing.T) {
	tiny := class{n: 5, nonzeros: 2, shift: 1}
	x := []float64{1, 2, 3, 4, 5}
	var want []float64
	for _, row := range tiny.matrixRows(0, tiny.n) {
		want = append(want, row.dot(x))
	}
	collectivetest.Run(t, 8, func(t testing.TB, c *collective.Comm) {
		lo, hi := nas.Share(tiny.n, c.Rank(), c.Size())
		s, y := newSolver(c, options{class: tiny}), make([]float64, hi-lo)
		if err := s.multiply(t.Context(), y, x[lo:hi]); err != nil || !slices.Equal(y, want[lo:hi]) {
			t.Fatalf("A·x is %v, %v, want %v", y, err, want[lo:hi])
		}
		for _, s.exact = range []bool{false, true} {
			if xx, err := s.dot(t.Context(), x[lo:hi], x[lo:hi]); err != nil || xx != 55 {
				t.Fatalf("exact=%t: x·x is %v, %v, want 55", s.exact, xx, err)
			}
		}
	})
}
