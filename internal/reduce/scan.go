package reduce

import (
	"slices"

	"github.com/gorun-hpc/gorun/internal/elem"
)

const (
	// runningBytes is the size of a running total, which stays in the first-level cache.
	runningBytes = 2 << 10
	// refoldSources is the most for which folding each prefix anew reads no more
	// than keeping a running total does.
	refoldSources = 5
)

// Scan sets each dsts[i] to the [Fold] of srcs[:i+1]. The two lists have one length, and
// so have all their buffers. dsts[i] may be srcs[i] or srcs[i+1], and must not overlap a
// source otherwise. Scan does not allocate.
//
// An Avg, or a 16-bit float, is rounded in a way that no later result can build on.
// There the time grows with the square of len(srcs), so the buffers should fit the cache.
func Scan(dsts, srcs [][]byte, t elem.Type, op elem.Op) {
	if len(srcs) > refoldSources && op != elem.Avg && !t.IsHalf() {
		scanRunning(dsts, srcs, t, op)
		return
	}
	for i, dst := range slices.Backward(dsts) {
		Fold(dst, srcs[:i+1], t, op)
	}
}

// scanRunning stores each total only after it has read the next source.
func scanRunning(dsts, srcs [][]byte, t elem.Type, op elem.Op) {
	var words [2][runningBytes / 8]uint64 // aligned for any type
	for lo := 0; lo < len(dsts[0]); lo += runningBytes {
		n := min(runningBytes, len(dsts[0])-lo)
		total := srcs[0][lo:][:n]
		for i, src := range srcs[1:] {
			next := elem.Bytes(words[i%2][:])[:n]
			Fold(next, [][]byte{total, src[lo:]}, t, op)
			copy(dsts[i][lo:], total)
			total = next
		}
		copy(dsts[len(dsts)-1][lo:], total)
	}
}
