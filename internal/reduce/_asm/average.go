package main

import (
	"math"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
)

// precision is the instructions for lanes of one floating-point type.
type precision struct {
	ones                        uint64 // 1.0 in each lane of 64 bits
	convert                     func(integer, rest, dst operand.Op)
	broadcast, multiply, divide instruction
}

var (
	singles = precision{
		uint64(math.Float32bits(1)) * (1<<32 + 1),
		func(integer, rest, dst operand.Op) { build.VCVTSI2SSQ(integer, rest, dst) },
		build.VBROADCASTSS, build.VMULPS, build.VDIVPS,
	}
	doubles = precision{
		math.Float64bits(1),
		func(integer, rest, dst operand.Op) { build.VCVTSI2SDQ(integer, rest, dst) },
		build.VBROADCASTSD, build.VMULPD, build.VDIVPD,
	}
)

// averaged divides inner's lanes by the number of sources before it stores them.
// The reciprocal of a power of two is exact, so there a multiplication gives the
// same bits in a fraction of the time.
func averaged(p precision, inner layout) layout {
	return func(s isa) codec {
		c := inner(s)
		count := build.Load(build.Param("srcs").Len(), build.GP64())
		ones, lane := s.splat(p.ones), build.XMM()
		p.convert(count, ones.AsX(), lane)
		divisor := s.emit(p.broadcast, lane)
		reciprocal := s.emit(p.divide, divisor, ones)
		oneLess := build.GP64() // shares no bit with a power of two
		build.LEAQ(operand.Mem{Base: count, Disp: -1}, oneLess)

		c.finish = func(label string, all []vector) {
			divide, done := label+"_divide", label+"_averaged"
			build.TESTQ(count, oneLess)
			build.JNZ(operand.LabelRef(divide))
			for _, v := range all {
				p.multiply(reciprocal, v, v)
			}
			build.JMP(operand.LabelRef(done))
			build.Label(divide)
			for _, v := range all {
				p.divide(divisor, v, v)
			}
			build.Label(done)
		}
		return c
	}
}
