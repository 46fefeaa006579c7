package reduce

import "github.com/gorun-hpc/gorun/internal/elem"

// Partial results gather in a block on the stack, which stays in the
// first-level cache. They cannot gather in dst, which may be a source that has
// yet to be read.
const (
	blockBytes   = 1024
	halfBlockLen = 64
)

// foldPlain folds two or more sources into dst[from:] in plain Go.
func foldPlain(dst []byte, srcs [][]byte, from int, t elem.Type, op elem.Op) {
	switch {
	case t.IsHalf():
		foldHalves(dst, srcs, from, t, op)
	case t.IsLoc():
		foldLocs(dst, srcs, from, t, op)
	case op == elem.Avg && t.Component() == elem.TypeFloat32:
		average[float32](dst, srcs, from)
	case op == elem.Avg:
		average[float64](dst, srcs, from)
	case len(srcs) == 2:
		combine(dst[from:], srcs[0][from:], srcs[1][from:], t, op)
	default:
		foldBlocks(dst, srcs, from, t, op)
	}
}

// foldBlocks folds three or more sources into dst[from:].
func foldBlocks(dst []byte, srcs [][]byte, from int, t elem.Type, op elem.Op) {
	var words [blockBytes / 8]uint64 // aligned for any type
	block, last := elem.Bytes(words[:]), len(srcs)-1
	for lo := from; lo < len(dst); lo += len(block) {
		acc := block[:min(len(block), len(dst)-lo)]
		combine(acc, srcs[0][lo:], srcs[1][lo:], t, op)
		for _, src := range srcs[2:last] {
			combine(acc, acc, src[lo:], t, op)
		}
		combine(dst[lo:lo+len(acc)], acc, srcs[last][lo:], t, op)
	}
}

// average sets dst[from:] to the mean of two or more sources.
func average[T float32 | float64](dst []byte, srcs [][]byte, from int) {
	var block [blockBytes / 8]T
	means := elem.View[T](dst)
	for lo := len(elem.View[T](dst[:from])); lo < len(means); lo += len(block) {
		acc := block[:min(len(block), len(means)-lo)]
		sum := elem.View[T](srcs[0])[lo:]
		for _, src := range srcs[1:] {
			combineFloats(acc, sum, elem.View[T](src)[lo:], elem.Sum)
			sum = acc
		}
		divide(means[lo:], acc, len(srcs))
	}
}

func divide[T float32 | float64](dst, sums []T, n int) {
	for i, sum := range sums {
		dst[i] = sum / T(n)
	}
}

// foldHalves folds 16-bit floats into dst[from:] in float32, and rounds once.
func foldHalves(dst []byte, srcs [][]byte, from int, t elem.Type, op elem.Op) {
	var accBlock, inBlock [halfBlockLen]float32
	for lo := from; lo < len(dst); lo += 2 * halfBlockLen {
		n := min(halfBlockLen, (len(dst)-lo)/2)
		acc, in := accBlock[:n], inBlock[:n]
		widen(acc, srcs[0][lo:], t)
		for _, src := range srcs[1:] {
			widen(in, src[lo:], t)
			combineFloats(acc, acc, in, op)
		}
		if op == elem.Avg {
			divide(acc, acc, len(srcs))
		}
		narrow(dst[lo:], acc, t)
	}
}

func widen(dst []float32, src []byte, t elem.Type) {
	if t == elem.TypeFloat16 {
		for i, h := range elem.View[elem.Float16](src)[:len(dst)] {
			dst[i] = h.Float32()
		}
		return
	}
	for i, h := range elem.View[elem.BFloat16](src)[:len(dst)] {
		dst[i] = h.Float32()
	}
}

func narrow(dst []byte, src []float32, t elem.Type) {
	if t == elem.TypeFloat16 {
		halves := elem.View[elem.Float16](dst)[:len(src)]
		for i, f := range src {
			halves[i] = elem.NewFloat16(f)
		}
		return
	}
	halves := elem.View[elem.BFloat16](dst)[:len(src)]
	for i, f := range src {
		halves[i] = elem.NewBFloat16(f)
	}
}
