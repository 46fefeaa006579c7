package collective_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/collective/collectivetest"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/ranktest"
)

// illConditioned returns terms of which the large ones cancel, and their sum.
func illConditioned(r *rand.Rand) (terms []float64, sum float64) {
	total := new(big.Float).SetPrec(2300)
	for range 200 {
		huge, small := math.Ldexp(r.NormFloat64(), r.IntN(1000)), math.Ldexp(r.NormFloat64(), -r.IntN(80))
		terms = append(terms, huge, -huge, small)
		total.Add(total, big.NewFloat(small))
	}
	r.Shuffle(len(terms), func(i, j int) { terms[i], terms[j] = terms[j], terms[i] })
	sum, _ = total.Float64()
	return terms, sum
}

func wantExactSum(t testing.TB, c *collective.Comm, what string, mine []float64, want float64) {
	t.Helper()
	if got, err := c.ExactSum(t.Context(), collective.Slice(mine)); err != nil || math.Float64bits(got) != math.Float64bits(want) {
		t.Errorf("%s: got %x, %v; want %x", what, got, err, want)
	}
}

func TestExactSumIgnoresTheDealing(t *testing.T) {
	check := func(t testing.TB, c *collective.Comm) {
		for seed := range uint64(5) {
			r := rand.New(rand.NewPCG(seed, 0))
			terms, want := illConditioned(r)
			for _, dealing := range []struct {
				name  string
				owner func(i int) int
			}{
				{"blocks", func(i int) int { return i * c.Size() / len(terms) }},
				{"cyclic", func(i int) int { return i % c.Size() }},
				{"random", func(int) int { return r.IntN(c.Size()) }},
				{"all on one", func(int) int { return c.Size() - 1 }},
			} {
				var mine []float64
				for i, term := range terms {
					if dealing.owner(i) == c.Rank() {
						mine = append(mine, term)
					}
				}
				wantExactSum(t, c, fmt.Sprintf("seed %d, %s", seed, dealing.name), mine, want)
			}
		}
	}
	for _, n := range []int{1, 2, 3, 7} {
		collectivetest.Run(t, n, check)
	}
	collectivetest.RunProcesses(t, 3, check)
}

func TestExactSumOfSpecialValues(t *testing.T) {
	minusZero, inf := math.Copysign(0, -1), math.Inf(1)
	collectivetest.Run(t, 3, func(t testing.TB, c *collective.Comm) {
		for _, test := range []struct {
			terms [3][]float64
			want  float64
		}{
			{[3][]float64{}, 0},
			{[3][]float64{{minusZero}, nil, {minusZero}}, minusZero},
			{[3][]float64{{minusZero}, {0}}, 0},
			{[3][]float64{{1e308, 1e308}, {-1e308}, {5e-324}}, 1e308},
			{[3][]float64{{1e308}, {1e308}}, inf},
			{[3][]float64{{-inf}, {-inf}, {1}}, -inf},
			{[3][]float64{{-inf}, {inf}}, math.NaN()},
			{[3][]float64{{1}, nil, {math.NaN()}}, math.NaN()},
		} {
			wantExactSum(t, c, fmt.Sprint(test.terms), test.terms[c.Rank()], test.want)
		}
	})
}

func TestExactSumOnTheGPU(t *testing.T) {
	// Rank 0 needs two fetches, rank 1 has a few terms, and rank 2 has its own on the host.
	counts := []int{2<<20/8 + 3, 5, 7}
	ranks(3).OnGPU(t, func(ctx context.Context, c *collective.Comm) error {
		terms, want := make([]float64, counts[c.Rank()]), 0
		for i := range terms {
			terms[i] = float64(i + 1)
		}
		for _, n := range counts {
			want += n * (n + 1) / 2
		}
		memory := []ranktest.Memory{ranktest.Device, ranktest.Device, ranktest.Heap}[c.Rank()]
		region, err := ranktest.NewRegion(c, memory, elem.TypeFloat64, elem.Bytes(terms), false)
		if err != nil {
			return err
		}
		got, err := c.ExactSum(ctx, region.Buffer)
		return errors.Join(err, equal("the sum", got, float64(want)), region.Free())
	})
}

func TestExactSumOfStridedTerms(t *testing.T) {
	const rows = 2<<20/8 + 1
	matrix := make([]float64, 2*rows)
	for i := range rows {
		matrix[2*i], matrix[2*i+1] = float64(i+1), math.NaN()
	}
	collectivetest.Run(t, 1, func(t testing.TB, c *collective.Comm) {
		if got, err := c.ExactSum(t.Context(), collective.Slice(matrix).Strided(rows, 1, 2)); err != nil || got != rows*(rows+1)/2 {
			t.Errorf("got %v, %v", got, err)
		}
	})
}

func TestExactSumWithBadTerms(t *testing.T) {
	collectivetest.Run(t, 3, func(t testing.TB, c *collective.Comm) {
		good := collective.Slice([]float64{1})
		for _, bad := range []collective.Buffer{collective.Slice([]float32{1}), good.Sub(0, 2)} {
			terms, want := good, collective.ErrMismatch
			if c.Rank() == 1 {
				terms, want = bad, collective.ErrInvalid
			}
			if _, err := c.ExactSum(t.Context(), terms); !errors.Is(err, want) {
				t.Errorf("got %v, want %v", err, want)
			}
		}
		wantExactSum(t, c, "afterwards", []float64{1}, 3)
	})
}

func TestAllreduceSlice(t *testing.T) {
	collectivetest.Run(t, 3, func(t testing.TB, c *collective.Comm) {
		s := []int{c.Rank(), -c.Rank()}
		if err := collective.AllreduceSlice(t.Context(), c, s, collective.Max); err != nil || !slices.Equal(s, []int{2, 0}) {
			t.Errorf("got %v, %v", s, err)
		}
	})
}
