package elem

import (
	"reflect"
	"slices"
	"testing"
	"time"
)

type (
	flag    bool
	celsius float32
	phasor  complex128
	weight  = Float16
)

func expectType[T Element](t *testing.T, want Type, name string) {
	t.Helper()
	goType := reflect.TypeFor[T]()
	if got := TypeOf[T](); got != want || got.String() != name || got.Size() != int(goType.Size()) {
		t.Errorf("TypeOf[%v] is %v, of %d bytes; want %s, of %d", goType, got, got.Size(), name, goType.Size())
	}
	if want.Align() != goType.Align() {
		t.Errorf("%v is aligned to %d bytes, want %d", want, want.Align(), goType.Align())
	}
	if !slices.Contains(Types(), want) {
		t.Errorf("Types omits %v", want)
	}
}

func TestTypeOf(t *testing.T) {
	expectType[bool](t, TypeBool, "bool")
	expectType[int](t, TypeInt64, "int64")
	expectType[int8](t, TypeInt8, "int8")
	expectType[int16](t, TypeInt16, "int16")
	expectType[int32](t, TypeInt32, "int32")
	expectType[int64](t, TypeInt64, "int64")
	expectType[uint](t, TypeUint64, "uint64")
	expectType[uint8](t, TypeUint8, "uint8")
	expectType[uint16](t, TypeUint16, "uint16")
	expectType[uint32](t, TypeUint32, "uint32")
	expectType[uint64](t, TypeUint64, "uint64")
	expectType[uintptr](t, TypeUint64, "uint64")
	expectType[Float16](t, TypeFloat16, "float16")
	expectType[BFloat16](t, TypeBFloat16, "bfloat16")
	expectType[float32](t, TypeFloat32, "float32")
	expectType[float64](t, TypeFloat64, "float64")
	expectType[complex64](t, TypeComplex64, "complex64")
	expectType[complex128](t, TypeComplex128, "complex128")
	expectType[Loc[int]](t, TypeLocInt64, "Loc[int64]")
	expectType[Loc[int32]](t, TypeLocInt32, "Loc[int32]")
	expectType[Loc[int64]](t, TypeLocInt64, "Loc[int64]")
	expectType[Loc[float32]](t, TypeLocFloat32, "Loc[float32]")
	expectType[Loc[float64]](t, TypeLocFloat64, "Loc[float64]")
}

func TestTypeOfNamedTypes(t *testing.T) {
	expectType[time.Duration](t, TypeInt64, "int64")
	expectType[flag](t, TypeBool, "bool")
	expectType[celsius](t, TypeFloat32, "float32")
	expectType[phasor](t, TypeComplex128, "complex128")
	expectType[weight](t, TypeFloat16, "float16")
}

func TestFits(t *testing.T) {
	floats, locs := []Op{Sum, Prod, Min, Max, Avg}, []Op{MinLoc, MaxLoc}
	all := []Op{Sum, Prod, Min, Max, And, Or, Xor}
	want := map[Type][]Op{
		TypeBool: {And, Or, Xor},
		TypeInt8: all, TypeInt16: all, TypeInt32: all, TypeInt64: all,
		TypeUint8: all, TypeUint16: all, TypeUint32: all, TypeUint64: all,
		TypeFloat16: floats, TypeBFloat16: floats, TypeFloat32: floats, TypeFloat64: floats,
		TypeComplex64: {Sum, Prod, Avg}, TypeComplex128: {Sum, Prod, Avg},
		TypeLocInt32: locs, TypeLocInt64: locs, TypeLocFloat32: locs, TypeLocFloat64: locs,
	}
	for typ := range typeCount + 1 {
		for op := range opCount + 1 {
			if got := op.Fits(typ); got != slices.Contains(want[typ], op) {
				t.Errorf("%v.Fits(%v) = %v", op, typ, got)
			}
		}
	}
	if !slices.Equal(Ops(), append(all, Avg, MinLoc, MaxLoc)) {
		t.Errorf("Ops() = %v", Ops())
	}
}

func TestUnknownValuesPrint(t *testing.T) {
	if got := Type(200).String() + " " + Op(200).String(); got != "type(200) op(200)" {
		t.Errorf("got %q", got)
	}
}
