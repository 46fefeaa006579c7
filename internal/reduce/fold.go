// Package reduce combines host buffers element by element, with vector
// instructions where the CPU has them. Every path gives the same bits.
package reduce

import (
	"fmt"

	"github.com/gorun-hpc/gorun/internal/elem"
)

// Fold sets dst[i] = ((srcs[0][i] op srcs[1][i]) op srcs[2][i]) ... for each
// element of type t in dst, with the arithmetic that [elem.Op] describes. It
// makes one pass over memory and does not allocate.
//
// Buffers must be aligned for t. dst may start where any of srcs does, and must
// not overlap them otherwise. Fold panics, before it writes, if op does not fit
// t, dst ends within an element, or srcs is empty or has one shorter than dst.
func Fold(dst []byte, srcs [][]byte, t elem.Type, op elem.Op) {
	if !op.Fits(t) {
		panic(fmt.Sprintf("reduce: %v is not defined on %v", op, t))
	}
	if len(dst)&(t.Size()-1) != 0 { // sizes are powers of two
		panic(fmt.Sprintf("reduce: %d bytes are not whole %v elements", len(dst), t))
	}
	for i, src := range srcs {
		if len(src) < len(dst) {
			panic(fmt.Sprintf("reduce: source %d has %d bytes, want %d", i, len(src), len(dst)))
		}
	}
	switch len(srcs) {
	case 0:
		panic("reduce: no sources")
	case 1:
		copy(dst, srcs[0])
	default:
		foldPlain(dst, srcs, 0, t, op)
	}
}
