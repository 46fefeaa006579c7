// Package elem names the element types that messages carry and the operations
// that reduce them.
package elem

import (
	"fmt"
	"math/bits"
	"reflect"
)

// Element is the set of Go types that a buffer can hold.
type Element interface {
	~bool |
		~int | ~int8 | ~int16 | ~int32 | ~int64 |
		~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~uintptr |
		~float32 | ~float64 | ~complex64 | ~complex128 |
		Float16 | BFloat16 |
		Loc[float32] | Loc[float64] | Loc[int32] | Loc[int64] | Loc[int]
}

// Type identifies an element type on the wire: one of the constants, or a record's.
type Type uint32

// The element types. None is the type of a buffer that was left out.
const (
	None Type = iota
	TypeBool
	TypeInt8
	TypeInt16
	TypeInt32
	TypeInt64
	TypeUint8
	TypeUint16
	TypeUint32
	TypeUint64
	TypeFloat16
	TypeBFloat16
	TypeFloat32
	TypeFloat64
	TypeComplex64
	TypeComplex128
	TypeLocInt32
	TypeLocInt64
	TypeLocFloat32
	TypeLocFloat64
	typeCount
)

var types = [typeCount]struct {
	name string
	size int
}{
	None:           {"untyped", 1},
	TypeBool:       {"bool", 1},
	TypeInt8:       {"int8", 1},
	TypeInt16:      {"int16", 2},
	TypeInt32:      {"int32", 4},
	TypeInt64:      {"int64", 8},
	TypeUint8:      {"uint8", 1},
	TypeUint16:     {"uint16", 2},
	TypeUint32:     {"uint32", 4},
	TypeUint64:     {"uint64", 8},
	TypeFloat16:    {"float16", 2},
	TypeBFloat16:   {"bfloat16", 2},
	TypeFloat32:    {"float32", 4},
	TypeFloat64:    {"float64", 8},
	TypeComplex64:  {"complex64", 8},
	TypeComplex128: {"complex128", 16},
	TypeLocInt32:   {"Loc[int32]", 16},
	TypeLocInt64:   {"Loc[int64]", 16},
	TypeLocFloat32: {"Loc[float32]", 16},
	TypeLocFloat64: {"Loc[float64]", 16},
}

// gorun runs on 64-bit machines only, so int, uint and uintptr are 64 bits wide.
const _ uint = 1 << 63

var typeOfKind = [...]Type{
	reflect.Bool: TypeBool,
	reflect.Int:  TypeInt64, reflect.Int8: TypeInt8, reflect.Int16: TypeInt16,
	reflect.Int32: TypeInt32, reflect.Int64: TypeInt64,
	reflect.Uint: TypeUint64, reflect.Uint8: TypeUint8, reflect.Uint16: TypeUint16,
	reflect.Uint32: TypeUint32, reflect.Uint64: TypeUint64, reflect.Uintptr: TypeUint64,
	reflect.Float32: TypeFloat32, reflect.Float64: TypeFloat64,
	reflect.Complex64: TypeComplex64, reflect.Complex128: TypeComplex128,
}

// TypeOf returns the Type of T. A named type has the Type of what underlies it.
func TypeOf[T Element]() Type { return builtin(reflect.TypeFor[T]()) }

// builtin returns None unless goType is an Element.
func builtin(goType reflect.Type) Type {
	if kind := goType.Kind(); int(kind) < len(typeOfKind) {
		return typeOfKind[kind]
	}
	switch goType {
	case reflect.TypeFor[Float16]():
		return TypeFloat16
	case reflect.TypeFor[BFloat16]():
		return TypeBFloat16
	case reflect.TypeFor[Loc[int32]]():
		return TypeLocInt32
	case reflect.TypeFor[Loc[int64]](), reflect.TypeFor[Loc[int]]():
		return TypeLocInt64
	case reflect.TypeFor[Loc[float32]]():
		return TypeLocFloat32
	case reflect.TypeFor[Loc[float64]]():
		return TypeLocFloat64
	default:
		return None
	}
}

// Types lists the Type of every Element.
func Types() []Type {
	all := make([]Type, 0, typeCount)
	for t := TypeBool; t < typeCount; t++ {
		all = append(all, t)
	}
	return all
}

// Size returns the bytes in one element.
func (t Type) Size() int {
	if t.IsRecord() {
		return int(t >> digestBits)
	}
	return types[t].size
}

// Align returns what Go makes the address of an Element a multiple of.
func (t Type) Align() int {
	if t.IsComplex() || t.IsLoc() {
		return t.Size() / 2
	}
	return t.Size()
}

// Count returns how many whole elements fit in the given bytes.
func (t Type) Count(bytes int) int {
	if t.IsRecord() {
		return bytes / t.Size()
	}
	return bytes >> bits.TrailingZeros(uint(t.Size()))
}

func (t Type) String() string {
	switch {
	case t.IsRecord():
		return fmt.Sprintf("record(%d bytes, layout %03x)", t.Size(), uint32(t)%(1<<digestBits))
	case t >= typeCount:
		return fmt.Sprintf("type(%d)", uint32(t))
	default:
		return types[t].name
	}
}

// IsInteger reports whether t is a signed or unsigned integer.
func (t Type) IsInteger() bool { return TypeInt8 <= t && t <= TypeUint64 }

// IsFloat reports whether t is a real floating-point type.
func (t Type) IsFloat() bool { return TypeFloat16 <= t && t <= TypeFloat64 }

// IsHalf reports whether t is a 16-bit floating-point type.
func (t Type) IsHalf() bool { return t == TypeFloat16 || t == TypeBFloat16 }

// IsComplex reports whether t is a complex type.
func (t Type) IsComplex() bool { return t == TypeComplex64 || t == TypeComplex128 }

// Component returns the type of a complex type's parts, and any other type itself.
func (t Type) Component() Type {
	switch t {
	case TypeComplex64:
		return TypeFloat32
	case TypeComplex128:
		return TypeFloat64
	default:
		return t
	}
}
