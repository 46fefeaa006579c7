package collective

import (
	"math"
	"slices"

	"github.com/gorun-hpc/gorun/internal/errs"
)

// Dims returns dims with each zero replaced, so that their product is n, which is
// from 1 to 2³¹-1. Dims(12, 0, 0) is [4 3], and Dims(12, 0, 2, 0) is [3 2 2].
//
// The new numbers do not increase from one to the next, and the largest and the
// smallest are as close as can be. Of several such choices, Dims takes the one
// whose first number is least, then its second, and so on.
func Dims(n int, dims ...int) ([]int, error) {
	filled, err := fillDims(n, dims)
	return filled, failed("Dims", err)
}

func fillDims(n int, dims []int) ([]int, error) {
	if n < 1 || n > math.MaxInt32 {
		return nil, errs.Invalidf("%d ranks: want 1 to %d", n, math.MaxInt32)
	}
	rest, zeros := n, 0
	for _, dim := range dims {
		switch {
		case dim < 0:
			return nil, errs.Invalidf("dimensions %v: one is negative", dims)
		case dim == 0:
			zeros++
		case rest%dim != 0:
			return nil, errs.Invalidf("dimensions %v do not divide %d ranks", dims, n)
		default:
			rest /= dim
		}
	}
	if zeros == 0 && rest != 1 {
		return nil, errs.Invalidf("dimensions %v make %d ranks, and not %d", dims, n/rest, n)
	}
	filled, factors := slices.Clone(dims), balancedFactors(rest, zeros)
	for i, dim := range filled {
		if dim == 0 {
			filled[i], factors = factors[0], factors[1:]
		}
	}
	return filled, nil
}

// balancedFactors tries the non-increasing lists of count factors of n in
// lexicographic order, leaving out those that cannot beat the best so far.
func balancedFactors(n, count int) []int {
	best := slices.Repeat([]int{1}, count)
	if n == 1 {
		return best
	}
	candidates, spread := divisors(n)[1:], n // all lists have a smaller spread
	var extend func(chosen []int, rest int)
	extend = func(chosen []int, rest int) {
		left := count - len(chosen)
		if rest == 1 {
			for i := copy(best, chosen); i < count; i++ {
				best[i] = 1
			}
			spread = best[0] - best[count-1]
			return
		}
		for _, d := range candidates {
			if d > rest || len(chosen) > 0 && d > chosen[len(chosen)-1] {
				return
			}
			if rest%d != 0 || !powerExceeds(d, left, rest-1) {
				continue
			}
			next := append(chosen, d)
			// No factor may be below least. A larger d only makes that harder.
			least := next[0] - spread + 1
			if least > 1 && powerExceeds(least, left-1, rest/d) {
				return
			}
			if d >= least {
				extend(next, rest/d)
			}
		}
	}
	extend(nil, n)
	return best
}

// divisors returns those of n in increasing order.
func divisors(n int) []int {
	var all []int
	for d := 1; d <= n/d; d++ {
		if n%d == 0 {
			all = append(all, d, n/d)
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// powerExceeds reports whether base, which is at least 2, to the power of exponent is more than limit.
func powerExceeds(base, exponent, limit int) bool {
	for ; exponent > 0 && limit > 0; exponent-- {
		limit /= base
	}
	return limit == 0
}
