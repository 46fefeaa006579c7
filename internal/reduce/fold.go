// Package reduce combines host buffers element by element, with vector
// instructions where the CPU has them. Every path gives the same bits.
package reduce

import (
	"fmt"

	"github.com/gorun-hpc/gorun/internal/elem"
)

//go:generate go run -C _asm . -pkg reduce -out ../kernels_amd64.s -stubs ../kernels_amd64.go -dispatch ../dispatch_amd64.go

// Fold sets dst[i] = ((srcs[0][i] op srcs[1][i]) op srcs[2][i]) ... for each
// element of type t in dst, with the arithmetic that [elem.Op] describes. It
// makes one pass over memory and does not allocate. Avg divides by len(srcs).
//
// Buffers must be aligned for t. dst may start where any of srcs does, and must
// not overlap them otherwise. Fold panics, before it writes, if op does not fit
// t, dst ends within an element, or srcs is empty or has one shorter than dst.
func Fold(dst []byte, srcs [][]byte, t elem.Type, op elem.Op) {
	widest.fold(dst, srcs, t, op)
}

// isa is an instruction set. Each includes those before it.
type isa uint8

const (
	plain isa = iota
	avx2
	avx512
)

func (s isa) String() string { return [...]string{"plain", "avx2", "avx512"}[s] }

// fold is Fold with no instructions beyond s.
func (s isa) fold(dst []byte, srcs [][]byte, t elem.Type, op elem.Op) {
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
	switch {
	case len(srcs) == 0:
		panic("reduce: no sources")
	case len(srcs) == 1:
		copy(dst, srcs[0])
	case len(dst) <= shortBytes:
		foldShort(dst, srcs, t, op)
	default:
		if done := s.foldVectors(dst, srcs, t, op); done < len(dst) {
			foldPlain(dst, srcs, done, t, op)
		}
	}
}
