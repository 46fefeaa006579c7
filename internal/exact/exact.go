// Package exact adds float64 values without rounding, so that their order and
// grouping do not matter.
//
// Every finite float64 is a whole multiple of 2^-1074. A Sum holds the total of
// those multiples as an integer in base 2^32. Each digit has an int64 to itself,
// so carries can wait, and Sums can be merged by adding their words.
package exact

import (
	"math"
	"math/bits"
)

const (
	fractionBits = 52
	fractionMask = 1<<fractionBits - 1
	nonFinite    = 0x7ff // as an exponent
	signBit      = 1 << 63

	digitBits = 32
	digitMask = 1<<digitBits - 1
	// A term has up to 2098 bits, and there may be 2^63 in each of 2^31 Sums.
	digits = (2098+63+31)/digitBits + 1
	// A term changes a digit by less than 2^52, so this many cannot overflow it.
	termsPerCarry = 1<<11 - 1
)

// The words after the digits are not zero if there was such a term.
const (
	sawNaN = digits + iota
	sawPlusInf
	sawMinusInf
	sawTerm
	sawOtherThanMinusZero
	words
)

// Sum is a sum of float64 values. The zero Sum has no terms.
//
// Add leaves every word below 2^32 in magnitude. So up to 2^31 Sums can be added
// word by word without overflow, which gives the Sum of all their terms.
type Sum [words]int64

// Add adds terms to s.
func (s *Sum) Add(terms []float64) {
	for len(terms) > 0 {
		n := min(len(terms), termsPerCarry)
		s.deposit(terms[:n])
		s.carry()
		terms = terms[n:]
	}
}

func (s *Sum) deposit(terms []float64) {
	var others uint64
	for _, term := range terms {
		b := math.Float64bits(term)
		others |= b ^ signBit
		exponent, mantissa := b>>fractionBits&nonFinite, b&fractionMask
		if exponent == nonFinite {
			s.noteNonFinite(term)
			continue
		}
		// The term is ±mantissa << place.
		place := exponent
		if exponent != 0 {
			place, mantissa = exponent-1, mantissa|1<<fractionBits
		}
		sign := int64(b) >> 63
		signed, digit, shift := int64(mantissa)^sign-sign, place/digitBits, place%digitBits
		s[digit] += signed << shift & digitMask
		s[digit+1] += signed >> (digitBits - shift)
	}
	s[sawTerm] = 1
	if others != 0 {
		s[sawOtherThanMinusZero] = 1
	}
}

func (s *Sum) noteNonFinite(term float64) {
	switch {
	case term > 0:
		s[sawPlusInf] = 1
	case term < 0:
		s[sawMinusInf] = 1
	default:
		s[sawNaN] = 1
	}
}

// carry brings every digit into [0, 2^32), except the last, which has the sign.
func (s *Sum) carry() {
	var carried int64
	for i := range digits - 1 {
		carried += s[i]
		s[i], carried = carried&digitMask, carried>>digitBits
	}
	s[digits-1] += carried
}

// Float64 returns the float64 nearest to s, or the even one of two. Infinities,
// NaN and the sign of zero are as IEEE 754 has them for one addition.
func (s Sum) Float64() float64 {
	switch {
	case s[sawNaN] != 0, s[sawPlusInf] != 0 && s[sawMinusInf] != 0:
		return math.NaN()
	case s[sawPlusInf] != 0:
		return math.Inf(1)
	case s[sawMinusInf] != 0:
		return math.Inf(-1)
	case s[sawTerm] != 0 && s[sawOtherThanMinusZero] == 0:
		return math.Copysign(0, -1)
	}
	if s.carry(); s[digits-1] >= 0 {
		return s.round()
	}
	for i := range digits {
		s[i] = -s[i]
	}
	s.carry()
	return -s.round()
}

// round is Float64 for digits that are carried and not negative.
func (s *Sum) round() float64 {
	top := digits - 1
	for top > 0 && s[top] == 0 {
		top--
	}
	length := top*digitBits + bits.Len64(uint64(s[top]))
	place := max(length-(fractionBits+1), 0) // of the last bit that is kept
	if place+1 >= nonFinite {
		return math.Inf(1)
	}
	mantissa := s.bitsFrom(place)
	if half := place - 1; half >= 0 && s.bitsFrom(half)&1 != 0 && (mantissa&1 != 0 || s.anyBelow(half)) {
		mantissa++
	}
	// The mantissa's leading one lands in the exponent, which makes that right for
	// subnormals, and when rounding has reached the next power of two or infinity.
	return math.Float64frombits(uint64(place)<<fractionBits + mantissa)
}

// bitsFrom returns the 64 bits that start at place.
func (s *Sum) bitsFrom(place int) uint64 {
	digit, shift := place/digitBits, place%digitBits
	return uint64(s[digit])>>shift | uint64(s[digit+1])<<(digitBits-shift) | uint64(s[digit+2])<<(2*digitBits-shift)
}

// anyBelow reports whether a bit below place is set.
func (s *Sum) anyBelow(place int) bool {
	digit, shift := place/digitBits, place%digitBits
	set := s[digit] & (1<<shift - 1)
	for _, lower := range s[:digit] {
		set |= lower
	}
	return set != 0
}
