package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
)

// combiner emits acc = acc op in. It may overwrite in.
type combiner func(acc, in vector)

// arithmetic returns the combiner for an instruction set.
type arithmetic func(isa) combiner

// single is the arithmetic that takes one instruction.
func single(op instruction) arithmetic {
	return func(isa) combiner {
		return func(acc, in vector) { op(in, acc, acc) }
	}
}

// floatMin is Go's min. The instruction returns its second operand when the two
// are unordered or both zero, so it runs both ways round: in the union of the
// results' bits a NaN survives, and so does the sign of -0.
func floatMin(op instruction) arithmetic {
	return func(s isa) combiner {
		return func(acc, in vector) {
			swapped := s.emit(op, acc, in)
			op(in, acc, acc)
			build.VORPS(swapped, acc, acc)
		}
	}
}

// minInt64 and maxInt64 compare and select, as AVX2 has no instruction for them.
func minInt64(s isa) combiner {
	return func(acc, in vector) { replaceIfGreater(s, acc, in, acc, in) }
}

func maxInt64(s isa) combiner {
	return func(acc, in vector) { replaceIfGreater(s, acc, in, in, acc) }
}

// replaceIfGreater emits acc = in for the lanes where a > b.
func replaceIfGreater(s isa, acc, in, a, b vector) {
	greater := s.emit(build.VPCMPGTQ, b, a)
	build.VBLENDVPD(greater, in, acc, acc)
}

// prodInt64 multiplies by 32-bit halves. The product of the high halves lies
// wholly beyond 64 bits.
func prodInt64(s isa) combiner {
	const half = operand.U8(32)
	return func(acc, in vector) {
		highLow := s.emit(build.VPMULUDQ, in, s.emit(build.VPSRLQ, half, acc))
		lowHigh := s.emit(build.VPMULUDQ, acc, s.emit(build.VPSRLQ, half, in))
		cross := s.emit(build.VPADDQ, highLow, lowHigh)
		build.VPSLLQ(half, cross, cross)
		build.VPMULUDQ(in, acc, acc)
		build.VPADDQ(cross, acc, acc)
	}
}

// prodComplex128 is (a+bi)(c+di) = (ac-bd) + (bc+ad)i, with every product
// rounded. AVX2 only.
func prodComplex128(s isa) combiner {
	const bothImaginary, swap = operand.U8(0b1111), operand.U8(0b0101)
	return func(acc, in vector) {
		cc := s.emit(build.VMOVDDUP, in)
		dd := s.emit(build.VPERMILPD, bothImaginary, in)
		ba := s.emit(build.VPERMILPD, swap, acc)
		build.VMULPD(cc, acc, acc)
		build.VMULPD(dd, ba, ba)
		build.VADDSUBPD(ba, acc, acc)
	}
}

// prodComplex64 follows Go, which multiplies in float64 and rounds each complex
// product to float32. AVX2 only.
func prodComplex64(s isa) combiner {
	multiply := prodComplex128(s)
	return func(acc, in vector) {
		multiply(acc, in)
		build.VCVTPD2PSY(acc, acc.AsX())
		build.VCVTPS2PD(acc.AsX(), acc)
	}
}
