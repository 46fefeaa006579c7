package reduce

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/gorun-hpc/gorun/internal/elem"
)

// The model folds one element at a time, in uint64 or float64, and shares no
// code with Fold but the 16-bit conversions, which package elem tests.

func model(srcs [][]byte, t elem.Type, op elem.Op) []byte {
	out := make([]byte, len(srcs[0]))
	for at := 0; at < len(out); at += t.Size() {
		switch {
		case t.IsFloat():
			modelFloat(out, srcs, at, t, op)
		case t.IsLoc():
			modelLoc(out, srcs, at, t.LocValue(), op)
		case t.IsComplex():
			modelComplex(out, srcs, at, t, op)
		default:
			modelInteger(out, srcs, at, t, op)
		}
	}
	return out
}

func modelInteger(out []byte, srcs [][]byte, at int, t elem.Type, op elem.Op) {
	size := t.Size()
	var bias uint64 // flipping the sign bit puts signed values in unsigned order
	if elem.TypeInt8 <= t && t <= elem.TypeInt64 {
		bias = 1 << (8*size - 1)
	}
	acc := getBits(srcs[0][at:], size)
	for _, src := range srcs[1:] {
		switch in := getBits(src[at:], size); op {
		case elem.Sum:
			acc += in
		case elem.Prod:
			acc *= in
		case elem.Min, elem.Max:
			if in^bias < acc^bias == (op == elem.Min) {
				acc = in
			}
		case elem.And:
			acc &= in
		case elem.Or:
			acc |= in
		case elem.Xor:
			acc ^= in
		}
	}
	putBits(out[at:], size, acc)
}

func modelFloat(out []byte, srcs [][]byte, at int, t elem.Type, op elem.Op) {
	acc := getFloat(srcs[0][at:], t)
	for _, src := range srcs[1:] {
		switch in := getFloat(src[at:], t); {
		case op == elem.Sum || op == elem.Avg:
			acc = roundStep(acc+in, t)
		case op == elem.Prod:
			acc = roundStep(acc*in, t)
		case math.IsNaN(acc) || math.IsNaN(in):
			acc = math.NaN()
		case (in < acc || in == acc && math.Signbit(in)) == (op == elem.Min):
			acc = in
		}
	}
	if op == elem.Avg {
		acc /= float64(len(srcs))
	}
	putFloat(out[at:], t, acc)
}

// modelLoc finds the Value that Min or Max gives, and then picks among those who have it.
func modelLoc(out []byte, srcs [][]byte, at int, t elem.Type, op elem.Op) {
	var values, holders [][]byte
	for _, src := range srcs {
		values = append(values, src[at:][:t.Size()])
	}
	extreme := model(values, t, map[elem.Op]elem.Op{elem.MinLoc: elem.Min, elem.MaxLoc: elem.Max}[op])
	for i, value := range values {
		if bytes.Equal(value, extreme) || t.IsFloat() && math.IsNaN(getFloat(value, t)) {
			holders = append(holders, srcs[i][at:][:16])
		}
	}
	copy(out[at:], slices.MinFunc(holders, func(a, b []byte) int {
		return cmp.Or(cmp.Compare(int64(getBits(a[8:], 8)), int64(getBits(b[8:], 8))), cmp.Compare(getBits(a, 8), getBits(b, 8)))
	}))
}

func modelComplex(out []byte, srcs [][]byte, at int, t elem.Type, op elem.Op) {
	part := scalarOf(t)
	imagAt := at + part.Size()
	a, b := getFloat(srcs[0][at:], part), getFloat(srcs[0][imagAt:], part)
	for _, src := range srcs[1:] {
		c, d := getFloat(src[at:], part), getFloat(src[imagAt:], part)
		if op != elem.Prod {
			a, b = a+c, b+d
		} else {
			a, b = times(a, c)-times(b, d), times(a, d)+times(b, c)
		}
		a, b = roundStep(a, part), roundStep(b, part)
	}
	if op == elem.Avg {
		a, b = a/float64(len(srcs)), b/float64(len(srcs))
	}
	putFloat(out[at:], part, a)
	putFloat(out[imagAt:], part, b)
}

// times is a product that the compiler cannot fuse with a sum.
//
//go:noinline
func times(a, b float64) float64 { return a * b }

// roundStep rounds to the precision in which t is folded. A float64 has enough
// bits that rounding a float32 sum, product or quotient twice does no harm.
func roundStep(f float64, t elem.Type) float64 {
	if t == elem.TypeFloat64 {
		return f
	}
	return float64(float32(f))
}

// scalarOf returns the type of a complex type's parts, and any other type itself.
func scalarOf(t elem.Type) elem.Type {
	switch t {
	case elem.TypeComplex64:
		return elem.TypeFloat32
	case elem.TypeComplex128:
		return elem.TypeFloat64
	default:
		return t
	}
}

func getBits(b []byte, size int) uint64 {
	var word [8]byte
	copy(word[:], b[:size])
	return binary.LittleEndian.Uint64(word[:])
}

func putBits(b []byte, size int, bits uint64) {
	var word [8]byte
	binary.LittleEndian.PutUint64(word[:], bits)
	copy(b[:size], word[:])
}

func getFloat(b []byte, t elem.Type) float64 {
	switch bits := getBits(b, t.Size()); t {
	case elem.TypeFloat16:
		return float64(elem.Float16{Bits: uint16(bits)}.Float32())
	case elem.TypeBFloat16:
		return float64(elem.BFloat16{Bits: uint16(bits)}.Float32())
	case elem.TypeFloat32:
		return float64(math.Float32frombits(uint32(bits)))
	default:
		return math.Float64frombits(bits)
	}
}

func putFloat(b []byte, t elem.Type, f float64) {
	switch t {
	case elem.TypeFloat16:
		putBits(b, 2, uint64(elem.NewFloat16(float32(f)).Bits))
	case elem.TypeBFloat16:
		putBits(b, 2, uint64(elem.NewBFloat16(float32(f)).Bits))
	case elem.TypeFloat32:
		putBits(b, 4, uint64(math.Float32bits(float32(f))))
	default:
		putBits(b, 8, math.Float64bits(f))
	}
}

// edgeBits returns the awkward bit patterns of a scalar type.
func edgeBits(t elem.Type) []uint64 {
	sign := uint64(1) << (8*t.Size() - 1)
	if t == elem.TypeBool {
		return []uint64{0, 1}
	}
	if t.IsInteger() {
		half := uint64(1) << (4 * t.Size())
		return []uint64{0, 1, 2, half - 1, half, sign - 1, sign, sign + 1, 2*sign - 2, 2*sign - 1}
	}
	normal := uint64(1) << map[elem.Type]int{
		elem.TypeFloat16: 10, elem.TypeBFloat16: 7, elem.TypeFloat32: 23, elem.TypeFloat64: 52,
	}[t]
	infinity := sign - normal
	one := infinity >> 1 &^ (normal - 1)
	edges := []uint64{
		0, 1, normal - 1, normal, // zero, the denormals' ends, the least normal
		one - normal, one, one + 1, infinity - 1, infinity,
		infinity + 1, infinity + normal/2, sign - 1, // NaNs: signalling, quiet, all ones
	}
	for _, e := range edges {
		edges = append(edges, sign|e)
	}
	return edges
}

// randomSources returns n sources of the given length. A float is near ±1, where
// order and rounding show in the result, but about one column in four also holds
// an edge case or arbitrary bits.
func randomSources(rng *rand.Rand, n, bytes int, t elem.Type) [][]byte {
	if t.IsLoc() {
		return randomLocs(rng, n, bytes, t.LocValue())
	}
	t = scalarOf(t)
	edges, size := edgeBits(t), t.Size()
	srcs := make([][]byte, n)
	for i := range srcs {
		src := make([]byte, bytes)
		for at := 0; at < bytes; at += size {
			switch dice := rng.IntN(8 * n); {
			case dice == 0 || t == elem.TypeBool:
				putBits(src[at:], size, edges[rng.IntN(len(edges))])
			case dice == 1:
				putBits(src[at:], size, rng.Uint64())
			case t.IsFloat():
				putFloat(src[at:], t, (0.75+0.52*rng.Float64())*float64(1-2*rng.IntN(2)))
			default:
				putBits(src[at:], size, rng.Uint64()|1) // odd, or long products would all be zero
			}
		}
		srcs[i] = src
	}
	return srcs
}

// randomLocs draws from so few values and indices that they often tie, and leaves
// rubbish in the padding.
func randomLocs(rng *rand.Rand, n, bytes int, t elem.Type) [][]byte {
	values, indices := edgeBits(t), []int64{math.MinInt64, -1, 0, 1 << 32}
	srcs := make([][]byte, n)
	for i := range srcs {
		srcs[i] = make([]byte, bytes)
		for at := 0; at < bytes; at += 16 {
			putBits(srcs[i][at:], 8, rng.Uint64())
			putBits(srcs[i][at:], t.Size(), values[rng.IntN(len(values))])
			putBits(srcs[i][at+8:], 8, uint64(indices[rng.IntN(len(indices))]))
		}
	}
	return srcs
}
