package programs

import (
	"encoding/binary"
	"math"
	"reflect"
	"time"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/gpu"
	"github.com/gorun-hpc/gorun/internal/elem"
)

// An element is a Go type, which programs handle as bytes.
type element struct {
	name        string
	size, align int
	class       class
	number      *format // of a float, of each part of a complex number, or of a Loc's Value

	onHost   func([]byte) collective.Buffer
	onDevice func(gpu.Ptr, int) collective.Buffer
	newOp    func(combine func(acc, in []byte), commutative bool) collective.Op
}

func (e *element) String() string { return e.name }

type class int

const (
	boolean class = 1 << iota
	signed
	unsigned
	float
	complexNumber
	loc
	record

	integer = signed | unsigned
)

type padded struct {
	Weight float64
	Kind   int8
	Cell   [3]int32
}

var byteElement = builtIn[byte](unsigned, nil)

var elements = []*element{
	builtIn[bool](boolean, nil),
	builtIn[int8](signed, nil), builtIn[int16](signed, nil), builtIn[int32](signed, nil), builtIn[int64](signed, nil),
	builtIn[int](signed, nil), builtIn[time.Duration](signed, nil),
	byteElement, builtIn[uint16](unsigned, nil), builtIn[uint32](unsigned, nil), builtIn[uint64](unsigned, nil),
	builtIn[uint](unsigned, nil), builtIn[uintptr](unsigned, nil),
	builtIn[collective.Float16](float, float16Format), builtIn[collective.BFloat16](float, bfloat16Format),
	builtIn[float32](float, float32Format), builtIn[float64](float, float64Format),
	builtIn[complex64](complexNumber, float32Format), builtIn[complex128](complexNumber, float64Format),
	builtIn[collective.Loc[float32]](loc, float32Format), builtIn[collective.Loc[float64]](loc, float64Format),
	builtIn[collective.Loc[int32]](loc, int32Format), builtIn[collective.Loc[int64]](loc, int64Format),
	builtIn[collective.Loc[int]](loc, int64Format),
	recordOf[[3]byte](), recordOf[[5]uint16](), recordOf[padded](), recordOf[[1031]byte](), recordOf[[8209]uint32](),
}

func builtIn[T collective.Element](c class, number *format) *element {
	return newElement(c, number, collective.Slice[T], collective.Device[T])
}

func recordOf[T any]() *element {
	return newElement(record, nil, collective.Records[T], collective.DeviceRecords[T])
}

func newElement[T any](c class, number *format, onHost func([]T) collective.Buffer, onDevice func(gpu.Ptr, int) collective.Buffer) *element {
	t := reflect.TypeFor[T]()
	return &element{
		name: t.String(), size: int(t.Size()), align: t.Align(), class: c, number: number,
		onHost: func(b []byte) collective.Buffer {
			if len(b) == 0 {
				return onHost(nil) // there may be no room for a T at b
			}
			return onHost(elem.View[T](b))
		},
		onDevice: onDevice,
		newOp: func(combine func(acc, in []byte), commutative bool) collective.Op {
			return collective.NewOp(func(acc, in []T) { combine(elem.Bytes(acc), elem.Bytes(in)) }, commutative)
		},
	}
}

// A format is how a number lies in memory.
type format struct {
	size   int
	decode func(uint64) float64
	encode func(float64) uint64
}

var (
	float16Format = &format{2,
		func(b uint64) float64 { return float64(collective.Float16{Bits: uint16(b)}.Float32()) },
		func(v float64) uint64 { return uint64(collective.NewFloat16(float32(v)).Bits) }}
	bfloat16Format = &format{2,
		func(b uint64) float64 { return float64(collective.BFloat16{Bits: uint16(b)}.Float32()) },
		func(v float64) uint64 { return uint64(collective.NewBFloat16(float32(v)).Bits) }}
	float32Format = &format{4,
		func(b uint64) float64 { return float64(math.Float32frombits(uint32(b))) },
		func(v float64) uint64 { return uint64(math.Float32bits(float32(v))) }}
	float64Format = &format{8, math.Float64frombits, math.Float64bits}
	int32Format   = &format{4, func(b uint64) float64 { return float64(int32(b)) }, func(v float64) uint64 { return uint64(int64(v)) }}
	int64Format   = &format{8, func(b uint64) float64 { return float64(int64(b)) }, func(v float64) uint64 { return uint64(int64(v)) }}
)

func (f *format) load(b []byte) float64     { return f.decode(loadBits(b[:f.size])) }
func (f *format) store(b []byte, v float64) { storeBits(b[:f.size], f.encode(v)) }

// round rounds the result of one operation. The 16-bit floats work in float32.
func (f *format) round(v float64) float64 {
	if f.size < 8 {
		return float64(float32(v))
	}
	return v
}

func loadBits(b []byte) uint64 {
	var word [8]byte
	copy(word[:], b)
	return binary.LittleEndian.Uint64(word[:])
}

func storeBits(b []byte, bits uint64) {
	var word [8]byte
	binary.LittleEndian.PutUint64(word[:], bits)
	copy(b, word[:])
}
