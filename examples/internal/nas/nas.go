// Package nas holds what the examples from the NAS Parallel Benchmarks share: the
// random numbers that define their inputs, a way to deal out work, verification, and main.
package nas

import "fmt"

// Share returns the items [lo, hi) that a rank owns, out of n. Shares differ by at
// most an item, and some are empty if the ranks outnumber the items.
func Share(n, rank, ranks int) (lo, hi int) {
	return rank * n / ranks, (rank + 1) * n / ranks
}

// Counts returns the elements in each rank's share of n items of the given length.
func Counts(n, length, ranks int) []int {
	counts := make([]int, ranks)
	for rank := range counts {
		lo, hi := Share(n, rank, ranks)
		counts[rank] = (hi - lo) * length
	}
	return counts
}

// Verify returns an error unless a result's relative error is within the tolerance.
func Verify(what string, relativeError, tolerance float64) error {
	if !(relativeError <= tolerance) { // refuses NaN too
		return fmt.Errorf("verification failed: %s has a relative error of %.1e, want at most %.0e", what, relativeError, tolerance)
	}
	return nil
}
