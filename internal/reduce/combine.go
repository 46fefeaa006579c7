package reduce

import "github.com/gorun-hpc/gorun/internal/elem"

type integer interface {
	int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64
}

// combine sets dst[i] = a[i] op b[i] for any type but Locs and the 16-bit floats.
//
// It switches where a table of functions would be shorter, because an indirect
// call makes its arguments escape to the heap.
func combine(dst, a, b []byte, t elem.Type, op elem.Op) {
	switch t {
	case elem.TypeInt8:
		combineIntegers(elem.View[int8](dst), elem.View[int8](a), elem.View[int8](b), op)
	case elem.TypeInt16:
		combineIntegers(elem.View[int16](dst), elem.View[int16](a), elem.View[int16](b), op)
	case elem.TypeInt32:
		combineIntegers(elem.View[int32](dst), elem.View[int32](a), elem.View[int32](b), op)
	case elem.TypeInt64:
		combineIntegers(elem.View[int64](dst), elem.View[int64](a), elem.View[int64](b), op)
	case elem.TypeUint8, elem.TypeBool:
		combineIntegers(elem.View[uint8](dst), elem.View[uint8](a), elem.View[uint8](b), op)
	case elem.TypeUint16:
		combineIntegers(elem.View[uint16](dst), elem.View[uint16](a), elem.View[uint16](b), op)
	case elem.TypeUint32:
		combineIntegers(elem.View[uint32](dst), elem.View[uint32](a), elem.View[uint32](b), op)
	case elem.TypeUint64:
		combineIntegers(elem.View[uint64](dst), elem.View[uint64](a), elem.View[uint64](b), op)
	case elem.TypeFloat32:
		combineFloats(elem.View[float32](dst), elem.View[float32](a), elem.View[float32](b), op)
	case elem.TypeFloat64:
		combineFloats(elem.View[float64](dst), elem.View[float64](a), elem.View[float64](b), op)
	case elem.TypeComplex64:
		combineComplexes(elem.View[complex64](dst), elem.View[complex64](a), elem.View[complex64](b), op)
	case elem.TypeComplex128:
		combineComplexes(elem.View[complex128](dst), elem.View[complex128](a), elem.View[complex128](b), op)
	}
}

func combineIntegers[T integer](dst, a, b []T, op elem.Op) {
	a, b = a[:len(dst)], b[:len(dst)]
	switch op {
	case elem.Sum:
		for i := range dst {
			dst[i] = a[i] + b[i]
		}
	case elem.Prod:
		for i := range dst {
			dst[i] = a[i] * b[i]
		}
	case elem.Min:
		for i := range dst {
			dst[i] = min(a[i], b[i])
		}
	case elem.Max:
		for i := range dst {
			dst[i] = max(a[i], b[i])
		}
	case elem.And:
		for i := range dst {
			dst[i] = a[i] & b[i]
		}
	case elem.Or:
		for i := range dst {
			dst[i] = a[i] | b[i]
		}
	case elem.Xor:
		for i := range dst {
			dst[i] = a[i] ^ b[i]
		}
	}
}

// combineFloats leaves the division of an Avg to its caller.
func combineFloats[T float32 | float64](dst, a, b []T, op elem.Op) {
	a, b = a[:len(dst)], b[:len(dst)]
	switch op {
	case elem.Sum, elem.Avg:
		for i := range dst {
			dst[i] = a[i] + b[i]
		}
	case elem.Prod:
		for i := range dst {
			dst[i] = a[i] * b[i]
		}
	case elem.Min:
		for i := range dst {
			dst[i] = min(a[i], b[i])
		}
	case elem.Max:
		for i := range dst {
			dst[i] = max(a[i], b[i])
		}
	}
}

func combineComplexes[T complex64 | complex128](dst, a, b []T, op elem.Op) {
	a, b = a[:len(dst)], b[:len(dst)]
	switch op {
	case elem.Sum:
		for i := range dst {
			dst[i] = a[i] + b[i]
		}
	case elem.Prod:
		for i := range dst {
			dst[i] = T(multiply(complex128(a[i]), complex128(b[i])))
		}
	}
}

// multiply returns a * b. The conversions round each product, which forbids the
// compiler to fuse it with the sum, as it would on arm64 and with GOAMD64=v3.
func multiply(a, b complex128) complex128 {
	return complex(
		float64(real(a)*real(b))-float64(imag(a)*imag(b)),
		float64(real(a)*imag(b))+float64(imag(a)*real(b)),
	)
}
