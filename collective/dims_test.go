package collective_test

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/gorun-hpc/gorun/collective"
)

// allFactorings returns the non-increasing lists of count factors of n, none above
// most, in lexicographic order.
func allFactorings(n, count, most int) (all [][]int) {
	if count == 1 && n <= most {
		return [][]int{{n}}
	}
	for first := 1; count > 1 && first <= min(n, most); first++ {
		if n%first == 0 {
			for _, rest := range allFactorings(n/first, count-1, first) {
				all = append(all, append([]int{first}, rest...))
			}
		}
	}
	return all
}

func TestDimsAreOptimal(t *testing.T) {
	sizes := []int{5040, 25200, 41472, 55440, 65536, 110880}
	for n := range 1500 {
		sizes = append(sizes, n+1)
	}
	for _, n := range sizes {
		for count := 1; count <= 6; count++ {
			want := slices.MinFunc(allFactorings(n, count, n), func(a, b []int) int { return a[0] - a[count-1] - (b[0] - b[count-1]) })
			if got, err := collective.Dims(n, make([]int, count)...); err != nil || !slices.Equal(got, want) {
				t.Fatalf("%d in %d dimensions: got %v, %v; want %v", n, count, got, err, want)
			}
		}
	}
}

func TestDimsKeepsWhatIsGiven(t *testing.T) {
	for _, test := range []struct {
		n           int
		given, want []int
	}{
		{1, nil, nil},
		{6, []int{2, 3}, []int{2, 3}},
		{24, []int{0, 2, 0}, []int{4, 2, 3}},
		{7, []int{0, 7, 0}, []int{1, 7, 1}},
		{math.MaxInt32, []int{0, 0}, []int{math.MaxInt32, 1}},
		{1 << 30, make([]int, 32), append(slices.Repeat([]int{2}, 30), 1, 1)},
	} {
		given := slices.Clone(test.given)
		if got, err := collective.Dims(test.n, given...); err != nil || !slices.Equal(got, test.want) || !slices.Equal(given, test.given) {
			t.Errorf("Dims(%d, %v) = %v, %v, and leaves %v; want %v", test.n, test.given, got, err, given, test.want)
		}
	}
}

func TestDimsRefuses(t *testing.T) {
	for reason, args := range map[string][]int{
		"0 ranks":           {0, 0},
		"2147483648 ranks":  {1 << 31, 0},
		"negative":          {4, -2, -2},
		"do not divide 4":   {4, 1 << 62, 4, 0},
		"do not divide 7":   {7, 2, 0},
		"make 6 ranks, and": {12, 2, 3},
		"make 1 ranks, and": {2},
	} {
		if _, err := collective.Dims(args[0], args[1:]...); !errors.Is(err, collective.ErrInvalid) || !strings.Contains(err.Error(), reason) {
			t.Errorf("Dims%v: got %v, want ErrInvalid with %q", args, err, reason)
		}
	}
}

func BenchmarkDims(b *testing.B) {
	// The most divisors in range, and many beside a large prime.
	for _, n := range []int{2095133040, 720720 * 2969} {
		for _, count := range []int{3, 6, 10, 20} {
			b.Run(fmt.Sprintf("%d/%d", n, count), func(b *testing.B) {
				for b.Loop() {
					if _, err := collective.Dims(n, make([]int, count)...); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
