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
	switch t {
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
		return foldAs(srcs, realOp[float32](op))
	case elem.TypeFloat64:
		return foldAs(srcs, realOp[float64](op))
	case elem.TypeComplex64:
		return foldAs(srcs, complexOp[complex64](op))
	default:
		return foldAs(srcs, complexOp[complex128](op))
	}
}

func foldAs[T elem.Element](srcs [][]byte, combine func(a, b T) T) []byte {
	total := make([]T, len(elem.View[T](srcs[0])))
	copy(elem.Bytes(total), srcs[0])
	for _, src := range srcs[1:] {
		for i, v := range elem.View[T](src) {
			total[i] = combine(total[i], v)
		}
	}
	return elem.Bytes(total)
}

func foldHalves[H elem.Element](srcs [][]byte, op elem.Op, widen func(H) float32, narrow func(float32) H) []byte {
	var wide [][]byte
	for _, src := range srcs {
		wide = append(wide, convert(src, widen))
	}
	return convert(foldAs(wide, realOp[float32](op)), narrow)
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
	special := []float64{0, math.Copysign(0, -1), 0, math.Copysign(0, -1), math.Inf(1), math.Inf(-1), math.NaN()}
	part := component(t)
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

// firstDifference returns the byte offset of the first value that differs
// between got and want, or -1. All NaNs count as equal.
func firstDifference(t elem.Type, got, want []byte) int {
	if bytes.Equal(got, want) {
		return -1
	}
	part := component(t)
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
