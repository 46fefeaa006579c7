package reduce

import "github.com/gorun-hpc/gorun/internal/elem"

// shortBytes is one or two elements of the usual types.
const shortBytes = 16

// foldShort folds two or more sources into dst an element at a time. It
// is for small allreduces, where setting up a loop for each source would cost
// more than the arithmetic.
func foldShort(dst []byte, srcs [][]byte, t elem.Type, op elem.Op) {
	switch t {
	case elem.TypeInt8:
		foldShortIntegers(elem.View[int8](dst), srcs, op)
	case elem.TypeInt16:
		foldShortIntegers(elem.View[int16](dst), srcs, op)
	case elem.TypeInt32:
		foldShortIntegers(elem.View[int32](dst), srcs, op)
	case elem.TypeInt64:
		foldShortIntegers(elem.View[int64](dst), srcs, op)
	case elem.TypeUint8, elem.TypeBool:
		foldShortIntegers(elem.View[uint8](dst), srcs, op)
	case elem.TypeUint16:
		foldShortIntegers(elem.View[uint16](dst), srcs, op)
	case elem.TypeUint32:
		foldShortIntegers(elem.View[uint32](dst), srcs, op)
	case elem.TypeUint64:
		foldShortIntegers(elem.View[uint64](dst), srcs, op)
	case elem.TypeFloat32:
		foldShortFloats(elem.View[float32](dst), srcs, op)
	case elem.TypeFloat64:
		foldShortFloats(elem.View[float64](dst), srcs, op)
	default:
		foldPlain(dst, srcs, 0, t, op)
	}
}

func foldShortIntegers[T integer](dst []T, srcs [][]byte, op elem.Op) {
	for i := range dst {
		acc := elem.View[T](srcs[0])[i]
		for _, src := range srcs[1:] {
			switch in := elem.View[T](src)[i]; op {
			case elem.Sum:
				acc += in
			case elem.Prod:
				acc *= in
			case elem.Min:
				acc = min(acc, in)
			case elem.Max:
				acc = max(acc, in)
			case elem.And:
				acc &= in
			case elem.Or:
				acc |= in
			case elem.Xor:
				acc ^= in
			}
		}
		dst[i] = acc
	}
}

func foldShortFloats[T float32 | float64](dst []T, srcs [][]byte, op elem.Op) {
	for i := range dst {
		acc := elem.View[T](srcs[0])[i]
		for _, src := range srcs[1:] {
			switch in := elem.View[T](src)[i]; op {
			case elem.Sum, elem.Avg:
				acc += in
			case elem.Prod:
				acc *= in
			case elem.Min:
				acc = min(acc, in)
			case elem.Max:
				acc = max(acc, in)
			}
		}
		if op == elem.Avg {
			acc /= T(len(srcs))
		}
		dst[i] = acc
	}
}
