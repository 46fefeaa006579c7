package cudasim

import (
	"slices"
	"sort"

	"github.com/gorun-hpc/gorun/internal/cuda"
)

// span is a range of addresses.
type span struct {
	base cuda.Ptr
	size int
}

func (s span) bounds() span         { return s }
func (s span) end() cuda.Ptr        { return s.base + cuda.Ptr(s.size) }
func (s span) overlaps(t span) bool { return s.base < t.end() && t.base < s.end() }

// spans holds disjoint ranges in order of address.
type spans[T interface{ bounds() span }] []T

// from returns the index of the first range that ends after p.
func (s spans[T]) from(p cuda.Ptr) int {
	return sort.Search(len(s), func(i int) bool { return s[i].bounds().end() > p })
}

func (s spans[T]) containing(p cuda.Ptr) (item T, ok bool) {
	if i := s.from(p); i < len(s) && s[i].bounds().base <= p {
		return s[i], true
	}
	return item, false
}

// cover reports whether the ranges leave no gap in want.
func (s spans[T]) cover(want span) bool {
	for p := want.base; p < want.end(); {
		item, ok := s.containing(p)
		if !ok {
			return false
		}
		p = item.bounds().end()
	}
	return true
}

func (s *spans[T]) insert(item T) { *s = slices.Insert(*s, s.from(item.bounds().base), item) }

func (s *spans[T]) remove(item T) {
	i := s.from(item.bounds().base)
	*s = slices.Delete(*s, i, i+1)
}

// firstGap returns the lowest aligned address in within that has size bytes
// free. Taking the lowest reuses freed addresses at once.
func (s spans[T]) firstGap(within span, size, align int) (cuda.Ptr, bool) {
	gap := span{within.base, size}
	for _, item := range s[s.from(within.base):] {
		taken := item.bounds()
		if !gap.overlaps(taken) {
			break
		}
		gap.base = taken.base + cuda.Ptr(roundUp(taken.size, align))
	}
	return gap.base, gap.end() <= within.end()
}

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }
