package reduce

import (
	"math"

	"github.com/gorun-hpc/gorun/internal/elem"
)

// A loc is the memory of any elem.Loc. A 32-bit Value is the low half of value.
type loc struct {
	value uint64
	index int64
}

// foldLocs picks from two or more sources for dst[from:], in the order that [elem.Op] defines.
func foldLocs(dst []byte, srcs [][]byte, from int, t elem.Type, op elem.Op) {
	var flip int64
	if op == elem.MaxLoc {
		flip = -1
	}
	out := elem.View[loc](dst)
	for i := t.Count(from); i < len(out); i++ {
		best := elem.View[loc](srcs[0])[i]
		least := best.key(t, flip)
		for _, src := range srcs[1:] {
			in := elem.View[loc](src)[i]
			if key := in.key(t, flip); key < least || key == least && in.breaksTieWith(best) {
				best, least = in, key
			}
		}
		out[i] = best
	}
}

func (l loc) breaksTieWith(other loc) bool {
	return l.index < other.index || l.index == other.index && l.value < other.value
}

// key returns an integer that rises with l's Value, or falls if flip is all ones.
// A NaN's is the least either way.
func (l loc) key(t elem.Type, flip int64) int64 {
	bits, infinity := int64(l.value), int64(0x7ff<<52)
	if t == elem.TypeLocInt32 || t == elem.TypeLocFloat32 {
		bits, infinity = bits<<32, 0xff<<55
	}
	switch {
	case t == elem.TypeLocInt32 || t == elem.TypeLocInt64:
		return bits ^ flip
	case bits&math.MaxInt64 > infinity:
		return math.MinInt64
	default:
		return bits ^ bits>>63&math.MaxInt64 ^ flip // a negative float's bits rise as it falls
	}
}
