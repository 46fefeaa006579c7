package exact

import (
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"
)

const (
	largest = math.MaxFloat64
	least   = math.SmallestNonzeroFloat64
)

var minusZero, inf, nan = math.Copysign(0, -1), math.Inf(1), math.NaN()

func sumOf(terms []float64) (s Sum) {
	s.Add(terms)
	return s
}

// reference sums finite terms with enough precision never to round.
func reference(terms []float64) float64 {
	total := new(big.Float).SetPrec(2300)
	for _, term := range terms {
		total.Add(total, big.NewFloat(term))
	}
	nearest, _ := total.Float64()
	return nearest
}

func same(a, b float64) bool { return math.Float64bits(a) == math.Float64bits(b) }

func TestEdges(t *testing.T) {
	for _, test := range []struct {
		terms []float64
		want  float64
	}{
		{nil, 0},
		{[]float64{minusZero, minusZero}, minusZero},
		{[]float64{minusZero, 0}, 0},
		{[]float64{-1, 1, minusZero}, 0},
		{[]float64{1e308, 1, -1e308}, 1},
		{[]float64{1, 0x1p-53}, 1},
		{[]float64{1, 0x1p-53, least}, 1 + 0x1p-52},
		{[]float64{1 + 0x1p-52, 0x1p-53}, 1 + 0x1p-51},
		{[]float64{1 + 0x1p-52, 0x1p-53, -least}, 1 + 0x1p-52},
		{[]float64{-2, 0x1p-53}, -2},
		{[]float64{least, least, least}, 3 * least},
		{[]float64{0x1p-1022, -least}, 0x1p-1022 - least},
		{[]float64{0x1p-1021, least}, 0x1p-1021},
		{[]float64{largest, largest, -largest}, largest},
		{[]float64{largest, 0x1p970, -least}, largest},
		{[]float64{largest, 0x1p970}, inf},
		{[]float64{largest, largest}, inf},
		{[]float64{-largest, -largest, -largest}, -inf},
		{[]float64{inf, -largest, -largest, inf}, inf},
		{[]float64{-inf, 1}, -inf},
		{[]float64{inf, -inf}, nan},
		{[]float64{inf, -nan, 1}, nan},
	} {
		if got := sumOf(test.terms).Float64(); !same(got, test.want) {
			t.Errorf("the sum of %x is %x, want %x", test.terms, got, test.want)
		}
	}
}

// randomTerms returns terms whose exponents lie in a random range. Some have few
// bits, which makes ties, and often most cancel.
func randomTerms(r *rand.Rand) []float64 {
	width := 1 + r.IntN([]int{2, 60, 120, nonFinite}[r.IntN(4)])
	lowest := []int{0, nonFinite - width, r.IntN(nonFinite - width + 1)}[r.IntN(3)]
	terms := make([]float64, 1+r.IntN(1<<r.IntN(8)))
	for i := range terms {
		cleared := r.IntN(2) * r.IntN(fractionBits+1)
		terms[i] = math.Float64frombits(r.Uint64()&(signBit|fractionMask)>>cleared<<cleared | uint64(lowest+r.IntN(width))<<fractionBits)
	}
	for _, term := range terms[:r.IntN(2)*r.IntN(len(terms))] {
		terms = append(terms, -term)
	}
	terms = append(terms, 0) // as reference starts from
	r.Shuffle(len(terms), func(i, j int) { terms[i], terms[j] = terms[j], terms[i] })
	return terms
}

func TestAgainstBigFloat(t *testing.T) {
	for seed := range uint64(5000) {
		r := rand.New(rand.NewPCG(seed, 0))
		terms := randomTerms(r)
		var merged Sum
		for part := range slices.Chunk(terms, 1+r.IntN(len(terms))) {
			for i, word := range sumOf(part) {
				merged[i] += word
			}
		}
		if whole, parts, want := sumOf(terms).Float64(), merged.Float64(), reference(terms); !same(whole, want) || !same(parts, want) {
			t.Fatalf("seed %d: the sum of %x is %x, and in parts %x, want %x", seed, terms, whole, parts, want)
		}
	}
}

// Mantissas of all ones, at each place within a digit, fill the digits fastest.
func TestCarriesComeInTime(t *testing.T) {
	for shift := range digitBits {
		for _, sign := range []float64{1, -1} {
			term := math.Ldexp(sign*(1<<53-1), shift)
			const count = 1 << 13
			if got := sumOf(slices.Repeat([]float64{term}, count)).Float64(); got != count*term {
				t.Errorf("%d times %x is %x", count, term, got)
			}
		}
	}
}

func TestMergingTheMostSums(t *testing.T) {
	const sums = 1 << 31
	// The first has every digit at its largest.
	for _, term := range []float64{-least, least, 1 - 0x1p-53, -0x1p992, largest, -largest, minusZero, inf} {
		s := sumOf([]float64{term})
		for i := range s {
			s[i] *= sums
		}
		if got := s.Float64(); !same(got, sums*term) {
			t.Errorf("2^31 times %x is %x", term, got)
		}
	}
}

func BenchmarkAdd(b *testing.B) {
	r := rand.New(rand.NewPCG(1, 2))
	for _, spread := range []struct {
		name    string
		binades int
	}{{"narrow", 1}, {"wide", 1000}} {
		terms := make([]float64, 1<<16)
		for i := range terms {
			terms[i] = math.Ldexp(r.NormFloat64(), r.IntN(spread.binades))
		}
		b.Run(spread.name, func(b *testing.B) {
			var s Sum
			for b.Loop() {
				s.Add(terms)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*len(terms)), "ns/term")
		})
	}
}
