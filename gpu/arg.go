package gpu

import (
	"encoding/binary"
	"math"
	"strings"

	"github.com/gorun-hpc/gorun/internal/cuda/ptx"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/errs"
)

// Arg is an argument of a kernel, made by one of the functions below.
type Arg struct {
	kind elem.Type
	bits uint64
}

// Pointer passes any pointer parameter.
func Pointer(p Ptr) Arg { return Uint64(uint64(p)) }

// Int32 passes an int.
func Int32(v int32) Arg { return Arg{elem.TypeInt32, uint64(v)} }

// Int64 passes a long.
func Int64(v int64) Arg { return Arg{elem.TypeInt64, uint64(v)} }

// Uint32 passes an unsigned.
func Uint32(v uint32) Arg { return Arg{elem.TypeUint32, uint64(v)} }

// Uint64 passes an unsigned long or a size_t.
func Uint64(v uint64) Arg { return Arg{elem.TypeUint64, v} }

// Float32 passes a float.
func Float32(v float32) Arg { return Arg{elem.TypeFloat32, uint64(math.Float32bits(v))} }

// Float64 passes a double.
func Float64(v float64) Arg { return Arg{elem.TypeFloat64, math.Float64bits(v)} }

// fits ignores signedness, which compilers do not record in PTX. A parameter of
// untyped bits takes anything of its size.
func (a Arg) fits(p ptx.Param) bool {
	return a.kind != elem.None && a.kind.Size() == p.Size &&
		(strings.HasPrefix(p.Type, "b") || strings.HasPrefix(p.Type, "f") == a.kind.IsFloat())
}

// pack lays args out as the kernel reads them.
func pack(signature ptx.Signature, args []Arg) ([]byte, error) {
	if len(args) != len(signature) {
		return nil, errs.Invalidf("it takes %d arguments, not %d", len(signature), len(args))
	}
	params := make([]byte, signature.Size())
	for i, p := range signature {
		if !args[i].fits(p) {
			return nil, errs.Invalidf("args[%d] is %v, but the parameter is .%s", i, args[i].kind, p.Type)
		}
		var word [8]byte
		binary.LittleEndian.PutUint64(word[:], args[i].bits)
		copy(params[p.Offset:], word[:p.Size])
	}
	return params, nil
}
