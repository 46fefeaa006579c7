package transport

import "github.com/gorun-hpc/gorun/internal/elem"

// Type is the type of a buffer's elements. Its method Size gives theirs in bytes.
type Type = elem.Type

// The types. None is that of a call without elements.
const (
	None       = elem.None
	Bool       = elem.TypeBool
	Int8       = elem.TypeInt8
	Int16      = elem.TypeInt16
	Int32      = elem.TypeInt32
	Int64      = elem.TypeInt64
	Uint8      = elem.TypeUint8
	Uint16     = elem.TypeUint16
	Uint32     = elem.TypeUint32
	Uint64     = elem.TypeUint64
	Float16    = elem.TypeFloat16
	BFloat16   = elem.TypeBFloat16
	Float32    = elem.TypeFloat32
	Float64    = elem.TypeFloat64
	Complex64  = elem.TypeComplex64
	Complex128 = elem.TypeComplex128
	LocInt32   = elem.TypeLocInt32
	LocInt64   = elem.TypeLocInt64
	LocFloat32 = elem.TypeLocFloat32
	LocFloat64 = elem.TypeLocFloat64
)

// Op is a built-in reduction. Package collective says what each does.
type Op = elem.Op

// The reductions. NoOp is the Op of a call that reduces nothing.
const (
	NoOp   = elem.NoOp
	Sum    = elem.Sum
	Prod   = elem.Prod
	Min    = elem.Min
	Max    = elem.Max
	And    = elem.And
	Or     = elem.Or
	Xor    = elem.Xor
	Avg    = elem.Avg
	MinLoc = elem.MinLoc
	MaxLoc = elem.MaxLoc
)
