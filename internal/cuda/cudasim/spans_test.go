package cudasim

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/gorun-hpc/gorun/internal/cuda"
)

func TestFirstGapMatchesASearchOfEveryAddress(t *testing.T) {
	const align = 4
	within := span{base: 16, size: 64}
	rapid.Check(t, func(t *rapid.T) {
		taken := spans[span]{{0, 14}, {within.end(), 3}}
		lowest := func(size int) (cuda.Ptr, bool) {
			for gap := (span{within.base, size}); gap.end() <= within.end(); gap.base += align {
				if !slices.ContainsFunc(taken, gap.overlaps) {
					return gap.base, true
				}
			}
			return 0, false
		}
		t.Repeat(map[string]func(*rapid.T){
			"take": func(t *rapid.T) {
				size := rapid.IntRange(1, 20).Draw(t, "size")
				got, ok := taken.firstGap(within, size, align)
				if want, fits := lowest(size); ok != fits || ok && got != want {
					t.Fatalf("%d bytes among %v: got %d, %v; want %d, %v", size, taken, got, ok, want, fits)
				}
				if ok {
					taken.insert(span{got, size})
				}
			},
			"release": func(t *rapid.T) {
				if s, ok := taken.containing(within.base + cuda.Ptr(rapid.IntRange(0, within.size-1).Draw(t, "at"))); ok {
					taken.remove(s)
				}
			},
		})
	})
}
