package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

type vector = reg.VecVirtual

// isa is an instruction set, as far as the kernels need to tell them apart.
type isa struct {
	name  string
	bytes int           // in a vector
	fresh func() vector // allocates a register
}

var (
	avx2   = isa{"AVX2", 32, build.YMM}
	avx512 = isa{"AVX512", 64, build.ZMM}
)

// instruction emits one. Go's assembler lists the sources last to first, and
// then the destination.
type instruction func(...operand.Op)

// emit emits op into a fresh register, and returns that.
func (s isa) emit(op instruction, sources ...operand.Op) vector {
	dst := s.fresh()
	op(append(sources, dst)...)
	return dst
}

// splat returns a register with bits in every 64-bit lane.
func (s isa) splat(bits uint64) vector {
	scalar, lane := build.GP64(), build.XMM()
	build.MOVQ(operand.U64(bits), scalar)
	build.VMOVQ(scalar, lane)
	return s.emit(build.VPBROADCASTQ, lane)
}
