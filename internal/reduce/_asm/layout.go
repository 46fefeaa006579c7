package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
)

// codec moves one vector of memory to and from the form in which it is folded,
// which takes two registers if its elements are widened.
type codec struct {
	parts int
	load  func(operand.Mem) []vector
	store func([]vector, operand.Mem) // may overwrite the registers
	// finish, if set, sees all of a turn's registers before any is stored. It may
	// define labels that start with the given one.
	finish func(label string, all []vector)
}

// layout emits the constants that a codec needs, and returns it.
type layout func(isa) codec

// native folds elements as they are stored.
func native(s isa) codec {
	return codec{
		parts: 1,
		load:  func(m operand.Mem) []vector { return []vector{s.emit(build.VMOVUPS, m)} },
		store: func(v []vector, m operand.Mem) { build.VMOVUPS(v[0], m) },
	}
}

// The sign bits in 64 bits of lanes.
const (
	signs32 = 1<<63 | 1<<31
	signs64 = 1 << 63
)

// flipped inverts some bits of inner's lanes while they are folded. With the
// sign bits, that turns a float's max into a min, and an unsigned comparison
// into a signed one.
func flipped(bits uint64, inner layout) layout {
	return func(s isa) codec {
		c, mask := inner(s), s.splat(bits)
		flip := func(parts []vector) []vector {
			for _, v := range parts {
				build.VXORPS(mask, v, v)
			}
			return parts
		}
		return codec{
			parts: c.parts,
			load:  func(m operand.Mem) []vector { return flip(c.load(m)) },
			store: func(v []vector, m operand.Mem) { c.store(flip(v), m) },
		}
	}
}

// bytesAsWords puts even and odd bytes in the low halves of 16-bit lanes, since
// there is no byte multiply. What gathers in the high halves does no harm.
func bytesAsWords(s isa) codec {
	lowBytes := s.splat(0x00ff_00ff_00ff_00ff)
	return codec{
		parts: 2,
		load: func(m operand.Mem) []vector {
			even := s.emit(build.VMOVUPS, m)
			return []vector{even, s.emit(build.VPSRLW, operand.U8(8), even)}
		},
		store: func(v []vector, m operand.Mem) {
			even, odd := v[0], v[1]
			build.VANDPS(lowBytes, even, even)
			build.VPSLLW(operand.U8(8), odd, odd)
			build.VORPS(odd, even, even)
			build.VMOVUPS(even, m)
		},
	}
}

// float16AsFloat32 converts with F16C.
func float16AsFloat32(s isa) codec {
	const nearestEven = operand.U8(0)
	return codec{
		parts: 2,
		load: func(m operand.Mem) []vector {
			return []vector{s.emit(build.VCVTPH2PS, m), s.emit(build.VCVTPH2PS, m.Offset(s.bytes/2))}
		},
		store: func(v []vector, m operand.Mem) {
			build.VCVTPS2PH(nearestEven, v[0], m)
			build.VCVTPS2PH(nearestEven, v[1], m.Offset(s.bytes/2))
		},
	}
}

// bfloat16AsFloat32 puts even and odd elements in the high halves of 32-bit
// lanes.
//
// Rounding needs no test for NaN. The low half of every input is zero, and so is
// that of any NaN made from them, so rounding never carries into its payload.
func bfloat16AsFloat32(s isa) codec {
	highHalves := s.splat(0xffff_0000_ffff_0000)
	belowHalf := s.splat(0x0000_7fff_0000_7fff)
	round := func(v vector) {
		odd := s.emit(build.VPSLLD, operand.U8(15), v)
		build.VPSRLD(operand.U8(31), odd, odd)
		build.VPADDD(belowHalf, v, v)
		build.VPADDD(odd, v, v)
	}
	return codec{
		parts: 2,
		load: func(m operand.Mem) []vector {
			both := s.emit(build.VMOVUPS, m)
			return []vector{s.emit(build.VPSLLD, operand.U8(16), both), s.emit(build.VANDPS, highHalves, both)}
		},
		store: func(v []vector, m operand.Mem) {
			even, odd := v[0], v[1]
			round(even)
			round(odd)
			build.VPSRLD(operand.U8(16), even, even)
			build.VANDPS(highHalves, odd, odd)
			build.VORPS(odd, even, even)
			build.VMOVUPS(even, m)
		},
	}
}

// float32AsFloat64 widens the parts of complex64s. AVX2 only.
func float32AsFloat64(s isa) codec {
	return codec{
		parts: 2,
		load: func(m operand.Mem) []vector {
			return []vector{s.emit(build.VCVTPS2PD, m), s.emit(build.VCVTPS2PD, m.Offset(s.bytes/2))}
		},
		store: func(parts []vector, m operand.Mem) {
			for i, v := range parts {
				build.VCVTPD2PSY(v, v.AsX())
				build.VMOVUPS(v.AsX(), m.Offset(i*s.bytes/2))
			}
		},
	}
}
