package elem

import (
	"math"
	"strconv"
)

// Float16 is an IEEE 754 binary16 number. It is a struct so that + cannot add
// bit patterns.
type Float16 struct{ Bits uint16 }

// BFloat16 is the upper half of a float32. It is a struct so that + cannot add
// bit patterns.
type BFloat16 struct{ Bits uint16 }

const (
	sign32     = 1 << 31
	infinity32 = 0xff << 23
	infinity16 = 0x1f << 10
	rebias     = (127 - 15) << 23 // between the exponent fields of float32 and Float16
)

// NewFloat16 rounds f to the nearest Float16, ties to even.
func NewFloat16(f float32) Float16 {
	bits := math.Float32bits(f)
	sign, abs := uint16(bits&sign32>>16), bits&^sign32
	switch {
	case abs > infinity32:
		return Float16{sign | infinity16 | 1<<9}
	case abs >= math.Float32bits(65520):
		return Float16{sign | infinity16}
	case abs < math.Float32bits(0x1p-14):
		return Float16{sign | uint16(math.RoundToEven(math.Abs(float64(f))*0x1p24))}
	default:
		return Float16{sign | dropBits(abs-rebias, 13)}
	}
}

// Float32 returns h exactly.
func (h Float16) Float32() float32 {
	sign, abs := uint32(h.Bits&0x8000)<<16, uint32(h.Bits&0x7fff)
	switch {
	case abs >= infinity16:
		return math.Float32frombits(sign | infinity32 | abs<<13)
	case abs < 1<<10:
		return math.Float32frombits(sign | math.Float32bits(float32(abs)*0x1p-24))
	default:
		return math.Float32frombits(sign | (abs<<13 + rebias))
	}
}

func (h Float16) String() string { return strconv.FormatFloat(float64(h.Float32()), 'g', -1, 32) }

// NewBFloat16 rounds f to the nearest BFloat16, ties to even.
func NewBFloat16(f float32) BFloat16 {
	bits := math.Float32bits(f)
	if bits&^sign32 > infinity32 {
		return BFloat16{uint16(bits>>16) | 1<<6}
	}
	return BFloat16{dropBits(bits, 16)}
}

// Float32 returns h exactly.
func (h BFloat16) Float32() float32 { return math.Float32frombits(uint32(h.Bits) << 16) }

func (h BFloat16) String() string { return strconv.FormatFloat(float64(h.Float32()), 'g', -1, 32) }

// dropBits shifts bits right by n, rounding to nearest and ties to even.
func dropBits(bits uint32, n uint) uint16 {
	return uint16((bits + 1<<(n-1) - 1 + bits>>n&1) >> n)
}
