package kernels

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/rand/v2"

	"github.com/gorun-hpc/gorun/internal/elem"
)

// The model folds one element at a time, and shares no code with the kernels or
// with their twins.

func modelFold(t elem.Type, op elem.Op, srcs [][]byte) []byte {
	if op == elem.Avg {
		t = t.Component()
	}
	switch t {
	case elem.TypeLocInt32:
		return foldLocs[int32](srcs, op)
	case elem.TypeLocInt64:
		return foldLocs[int64](srcs, op)
	case elem.TypeLocFloat32:
		return foldLocs[float32](srcs, op)
	case elem.TypeLocFloat64:
		return foldLocs[float64](srcs, op)
	case elem.TypeInt8:
		return foldAs(srcs, integerOp[int8](op))
	case elem.TypeInt16:
		return foldAs(srcs, integerOp[int16](op))
	case elem.TypeInt32:
		return foldAs(srcs, integerOp[int32](op))
	case elem.TypeInt64:
		return foldAs(srcs, integerOp[int64](op))
	case elem.TypeUint8, elem.TypeBool:
		return foldAs(srcs, integerOp[uint8](op))
	case elem.TypeUint16:
		return foldAs(srcs, integerOp[uint16](op))
	case elem.TypeUint32:
		return foldAs(srcs, integerOp[uint32](op))
	case elem.TypeUint64:
		return foldAs(srcs, integerOp[uint64](op))
	case elem.TypeFloat16:
		return foldHalves(srcs, op, elem.Float16.Float32, elem.NewFloat16)
	case elem.TypeBFloat16:
		return foldHalves(srcs, op, elem.BFloat16.Float32, elem.NewBFloat16)
	case elem.TypeFloat32:
		return foldFloats[float32](srcs, op)
	case elem.TypeFloat64:
		return foldFloats[float64](srcs, op)
	case elem.TypeComplex64:
		return foldAs(srcs, complexOp[complex64](op))
	default:
		return foldAs(srcs, complexOp[complex128](op))
	}
}

func foldAs[T any](srcs [][]byte, combine func(a, b T) T) []byte {
	total := make([]T, len(elem.View[T](srcs[0])))
	copy(elem.Bytes(total), srcs[0])
	for _, src := range srcs[1:] {
		for i, v := range elem.View[T](src) {
			total[i] = combine(total[i], v)
		}
	}
	return elem.Bytes(total)
}

func foldFloats[T float32 | float64](srcs [][]byte, op elem.Op) []byte {
	if op != elem.Avg {
		return foldAs(srcs, realOp[T](op))
	}
	return convert(foldAs(srcs, realOp[T](elem.Sum)), func(sum T) T { return sum / T(len(srcs)) })
}

// foldLocs takes them as pairs of words, so that their padding goes with them.
func foldLocs[T int32 | int64 | float32 | float64](srcs [][]byte, op elem.Op) []byte {
	extreme := realOp[T](map[elem.Op]elem.Op{elem.MinLoc: elem.Min, elem.MaxLoc: elem.Max}[op])
	return foldAs(srcs, func(a, b [2]uint64) [2]uint64 {
		value := func(l [2]uint64) T { return elem.View[T](elem.Bytes(l[:]))[0] }
		best := extreme(value(a), value(b))
		holds := func(v T) bool {
			return math.IsNaN(float64(v)) || v == best && math.Signbit(float64(v)) == math.Signbit(float64(best))
		}
		winsTie := int64(a[1]) < int64(b[1]) || a[1] == b[1] && a[0] < b[0]
		if holds(value(a)) && (winsTie || !holds(value(b))) {
			return a
		}
		return b
	})
}

func foldHalves[H elem.Element](srcs [][]byte, op elem.Op, widen func(H) float32, narrow func(float32) H) []byte {
	var wide [][]byte
	for _, src := range srcs {
		wide = append(wide, convert(src, widen))
	}
	return convert(foldFloats[float32](wide, op), narrow)
}

func convert[From, To elem.Element](b []byte, f func(From) To) []byte {
	var out []To
	for _, v := range elem.View[From](b) {
		out = append(out, f(v))
	}
	return elem.Bytes(out)
}

type integer interface {
	int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64
}

func realOp[T integer | float32 | float64](op elem.Op) func(a, b T) T {
	return map[elem.Op]func(a, b T) T{
		elem.Sum:  func(a, b T) T { return a + b },
		elem.Prod: func(a, b T) T { return a * b },
		elem.Min:  func(a, b T) T { return min(a, b) },
		elem.Max:  func(a, b T) T { return max(a, b) },
	}[op]
}

func integerOp[T integer](op elem.Op) func(a, b T) T {
	switch op {
	case elem.And:
		return func(a, b T) T { return a & b }
	case elem.Or:
		return func(a, b T) T { return a | b }
	case elem.Xor:
		return func(a, b T) T { return a ^ b }
	default:
		return realOp[T](op)
	}
}

func complexOp[T complex64 | complex128](op elem.Op) func(a, b T) T {
	if op == elem.Sum {
		return func(a, b T) T { return a + b }
	}
	return func(a, b T) T {
		x, y := complex128(a), complex128(b)
		// The conversions keep the compiler from fusing a product with a sum.
		return T(complex(
			float64(real(x)*real(y))-float64(imag(x)*imag(y)),
			float64(real(x)*imag(y))+float64(imag(x)*real(y))))
	}
}

// encodeFloat returns v as a value of the float type t.
func encodeFloat(t elem.Type, v float64) []byte {
	switch t {
	case elem.TypeFloat16:
		return elem.Bytes([]elem.Float16{elem.NewFloat16(float32(v))})
	case elem.TypeBFloat16:
		return elem.Bytes([]elem.BFloat16{elem.NewBFloat16(float32(v))})
	case elem.TypeFloat32:
		return elem.Bytes([]float32{float32(v)})
	default:
		return elem.Bytes([]float64{v})
	}
}

// randomElements mixes, for floats, values whose sums round, any bit pattern,
// subnormals, and the values that Min and Max treat specially.
func randomElements(rng *rand.Rand, t elem.Type, count int) []byte {
	if t.IsLoc() {
		edges := edgeElements(t)
		var out []byte
		for range count {
			out = append(out, edges[rng.IntN(len(edges))]...)
		}
		return out
	}
	special := []float64{0, math.Copysign(0, -1), 0, math.Copysign(0, -1), math.Inf(1), math.Inf(-1), math.NaN()}
	part := t.Component()
	out := make([]byte, count*t.Size())
	for at := 0; at < len(out); at += part.Size() {
		value := binary.LittleEndian.AppendUint64(nil, rng.Uint64())
		switch choice := rng.IntN(10); {
		case t == elem.TypeBool:
			value[0] &= 1
		case !part.IsFloat() || choice == 0:
		case choice == 1:
			clear(value[1:])
			value[0] &= 0x7f
		case choice <= 3:
			value = encodeFloat(part, special[rng.IntN(len(special))])
		default:
			value = encodeFloat(part, rng.NormFloat64())
		}
		copy(out[at:], value[:part.Size()])
	}
	return out
}

// edgeElements returns the awkward values of t, or of its parts if it is complex.
func edgeElements(t elem.Type) (edges [][]byte) {
	if t.IsLoc() {
		for i, value := range edgeElements(t.LocValue()) {
			for _, index := range []int64{-1, 1 << 32} {
				loc := elem.Bytes([]int64{int64(i) << 59, index}) // with rubbish for padding
				copy(loc, value)
				edges = append(edges, loc)
			}
		}
		return edges
	}
	t = t.Component()
	sign := uint64(1) << (8*t.Size() - 1)
	all := []uint64{0, 1, 2, sign - 1, sign, sign + 1, 2*sign - 1}
	if t == elem.TypeBool {
		all = all[:2]
	} else if t.IsFloat() {
		bitsOf := func(v float64) uint64 {
			return binary.LittleEndian.Uint64(append(encodeFloat(t, v), make([]byte, 8)...))
		}
		one, infinity := bitsOf(1), bitsOf(math.Inf(1))
		normal := sign - infinity // the least
		all = []uint64{0, 1, 3, normal - 1, normal, bitsOf(0.5), one, one + 1, infinity - 1, infinity, infinity + 1, sign - 1}
		for _, bits := range all {
			all = append(all, sign|bits)
		}
	}
	for _, bits := range all {
		edges = append(edges, binary.LittleEndian.AppendUint64(nil, bits)[:t.Size()])
	}
	return edges
}

// firstDifference returns the byte offset of the first value that differs
// between got and want, or -1. All NaNs count as equal.
func firstDifference(t elem.Type, got, want []byte) int {
	if bytes.Equal(got, want) {
		return -1
	}
	part := t.Component()
	for at := 0; at < len(want); at += part.Size() {
		g, w := got[at:][:part.Size()], want[at:][:part.Size()]
		if !bytes.Equal(g, w) && (!isNaN(part, g) || !isNaN(part, w)) {
			return at
		}
	}
	return -1
}

func isNaN(t elem.Type, value []byte) bool {
	switch t {
	case elem.TypeFloat16:
		return math.IsNaN(float64(elem.View[elem.Float16](value)[0].Float32()))
	case elem.TypeBFloat16:
		return math.IsNaN(float64(elem.View[elem.BFloat16](value)[0].Float32()))
	case elem.TypeFloat32:
		return math.IsNaN(float64(elem.View[float32](value)[0]))
	case elem.TypeFloat64:
		return math.IsNaN(elem.View[float64](value)[0])
	default:
		return false
	}
}
