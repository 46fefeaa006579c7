package nas

import (
	"math"
	"testing"
)

func TestSkippingEqualsDrawing(t *testing.T) {
	drawn := NewRandom(0)
	for skip := range 1000 {
		if got, want := NewRandom(skip).Float64(), drawn.Float64(); got != want {
			t.Fatalf("after skipping %d: got %v, want %v", skip, got, want)
		}
	}
}

func TestSharesAreEvenAndCoverEverything(t *testing.T) {
	const n, length = 10, 3
	for ranks := 1; ranks <= 2*n; ranks++ {
		next := 0
		for rank, count := range Counts(n, length, ranks) {
			lo, hi := Share(n, rank, ranks)
			if extra := hi - lo - n/ranks; lo != next || extra < 0 || extra > 1 || count != (hi-lo)*length {
				t.Errorf("rank %d of %d has [%d, %d) and %d elements, after %d", rank, ranks, lo, hi, count, next)
			}
			next = hi
		}
		if next != n {
			t.Errorf("%d ranks own %d items, want %d", ranks, next, n)
		}
	}
}

func TestVerify(t *testing.T) {
	for relativeError, want := range map[float64]bool{0: true, 1e-10: true, 1.01e-10: false, math.NaN(): false} {
		if err := Verify("x", relativeError, 1e-10); (err == nil) != want {
			t.Errorf("an error of %g: got %v", relativeError, err)
		}
	}
}
