package elem

import (
	"fmt"
	"math"
	"testing"
)

// halfFormat describes a 16-bit float by its fields, from which value works out
// each number by the textbook formula.
type halfFormat struct {
	name         string
	fractionBits int
	narrow       func(float32) uint16
	widen        func(uint16) float32
}

const sign16 = 0x8000

func forEachHalfFormat(t *testing.T, test func(*testing.T, halfFormat)) {
	for _, f := range []halfFormat{
		{"Float16", 10, func(x float32) uint16 { return NewFloat16(x).Bits }, func(b uint16) float32 { return Float16{b}.Float32() }},
		{"BFloat16", 7, func(x float32) uint16 { return NewBFloat16(x).Bits }, func(b uint16) float32 { return BFloat16{b}.Float32() }},
	} {
		t.Run(f.name, func(t *testing.T) { test(t, f) })
	}
}

func (f halfFormat) infinity() uint16 { return sign16 - 1<<f.fractionBits }

// value returns what positive bits stand for. For infinity that is the next
// power of two, which is how rounding treats it.
func (f halfFormat) value(bits uint16) float64 {
	bias := 1<<(14-f.fractionBits) - 1
	exponent := int(bits >> f.fractionBits)
	_, fraction := math.Modf(math.Ldexp(float64(bits), -f.fractionBits))
	if exponent == 0 {
		return math.Ldexp(fraction, 1-bias)
	}
	return math.Ldexp(1+fraction, exponent-bias)
}

// expectRounding checks x, which is positive, and -x.
func (f halfFormat) expectRounding(t *testing.T, x float32, want uint16) {
	if got, negative := f.narrow(x), f.narrow(-x); got != want || negative != want|sign16 {
		t.Fatalf("±%x became %#04x and %#04x, want ±%#04x", x, got, negative, want)
	}
}

func TestEveryHalfWidensExactlyAndReturns(t *testing.T) {
	forEachHalfFormat(t, func(t *testing.T, f halfFormat) {
		for bits := range f.infinity() + 1 {
			want := f.value(bits)
			if bits == f.infinity() {
				want = math.Inf(1)
			}
			got, negative := float64(f.widen(bits)), float64(f.widen(bits|sign16))
			if math.Float64bits(got) != math.Float64bits(want) || math.Float64bits(negative) != math.Float64bits(-want) {
				t.Fatalf("±%#04x became %x and %x, want ±%x", bits, got, negative, want)
			}
			f.expectRounding(t, float32(want), bits)
		}
	})
}

func TestRoundingBetweenEveryTwoNeighbours(t *testing.T) {
	forEachHalfFormat(t, func(t *testing.T, f halfFormat) {
		for below := range f.infinity() {
			above := below + 1
			lo, hi := float32(f.value(below)), float32(f.value(above))
			tie := float32((f.value(below) + f.value(above)) / 2) // exact
			f.expectRounding(t, math.Nextafter32(lo, hi), below)
			f.expectRounding(t, math.Nextafter32(tie, lo), below)
			f.expectRounding(t, tie, above&^1)
			f.expectRounding(t, math.Nextafter32(tie, hi), above)
			f.expectRounding(t, math.Nextafter32(hi, lo), above)
		}
		for x := f.value(f.infinity()); x < math.MaxFloat32; x *= 1.5 {
			f.expectRounding(t, float32(x), f.infinity())
		}
		f.expectRounding(t, math.MaxFloat32, f.infinity())
	})
}

func TestNaNsStayNaNs(t *testing.T) {
	forEachHalfFormat(t, func(t *testing.T, f halfFormat) {
		for bits := f.infinity() + 1; bits < sign16; bits++ {
			if !math.IsNaN(float64(f.widen(bits))) || !math.IsNaN(float64(f.widen(bits|sign16))) {
				t.Fatalf("±%#04x became a number", bits)
			}
		}
		// Truncation loses a low payload, and rounding carries out of a full one.
		for bit := range 23 {
			for _, payload := range []uint32{1 << bit, 2<<bit - 1} {
				for _, nan := range []uint32{0x7f800000 | payload, 0xff800000 | payload} {
					if got := f.narrow(math.Float32frombits(nan)); got&^sign16 <= f.infinity() {
						t.Fatalf("%#08x became %#04x, a number", nan, got)
					}
				}
			}
		}
	})
}

func TestHalvesPrintAsNumbers(t *testing.T) {
	got := fmt.Sprint(Float16{0x3e00}, Float16{0x7bff}, Float16{0xfc00}, BFloat16{0xc049})
	if want := "1.5 65504 -Inf -3.140625"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
