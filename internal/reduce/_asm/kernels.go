package main

import (
	"slices"
	"strings"

	"github.com/mmcloughlin/avo/build"
)

// kernel describes one assembly function.
type kernel struct {
	op         string // an elem.Op
	types      string // the elem.Types that it serves; the first names it
	layout     layout
	arithmetic arithmetic
}

type kernelSet struct {
	isa     isa
	kernels []kernel
}

func (k kernel) funcName(s isa) string {
	return strings.ToLower(k.op) + strings.Fields(k.types)[0] + s.name
}

const bitwiseTypes = "Uint8 Uint16 Uint32 Uint64 Int8 Int16 Int32 Int64 Bool"

var (
	// avx2Kernels covers every op on every type that it fits, Locs aside.
	avx2Kernels = slices.Concat(floatKernels, complexProducts, integerKernels, emulatedOrder64, bitwiseKernels)
	// avx512Kernels leaves the complex products to AVX2, as VADDSUBPD has no
	// 512-bit form.
	avx512Kernels = slices.Concat(floatKernels, integerKernels, nativeOrder64, bitwiseKernels)
)

var floatKernels = []kernel{
	{"Sum", "Float64 Complex128", native, single(build.VADDPD)},
	{"Avg", "Float64 Complex128", averaged(doubles, native), single(build.VADDPD)},
	{"Prod", "Float64", native, single(build.VMULPD)},
	{"Min", "Float64", native, floatMin(build.VMINPD)},
	{"Max", "Float64", flipped(signs64, native), floatMin(build.VMINPD)},

	{"Sum", "Float32 Complex64", native, single(build.VADDPS)},
	{"Avg", "Float32 Complex64", averaged(singles, native), single(build.VADDPS)},
	{"Prod", "Float32", native, single(build.VMULPS)},
	{"Min", "Float32", native, floatMin(build.VMINPS)},
	{"Max", "Float32", flipped(signs32, native), floatMin(build.VMINPS)},

	{"Sum", "Float16", float16AsFloat32, single(build.VADDPS)},
	{"Avg", "Float16", averaged(singles, float16AsFloat32), single(build.VADDPS)},
	{"Prod", "Float16", float16AsFloat32, single(build.VMULPS)},
	{"Min", "Float16", float16AsFloat32, floatMin(build.VMINPS)},
	{"Max", "Float16", flipped(signs32, float16AsFloat32), floatMin(build.VMINPS)},

	{"Sum", "BFloat16", bfloat16AsFloat32, single(build.VADDPS)},
	{"Avg", "BFloat16", averaged(singles, bfloat16AsFloat32), single(build.VADDPS)},
	{"Prod", "BFloat16", bfloat16AsFloat32, single(build.VMULPS)},
	{"Min", "BFloat16", bfloat16AsFloat32, floatMin(build.VMINPS)},
	{"Max", "BFloat16", flipped(signs32, bfloat16AsFloat32), floatMin(build.VMINPS)},
}

var complexProducts = []kernel{
	{"Prod", "Complex64", float32AsFloat64, prodComplex64},
	{"Prod", "Complex128", native, prodComplex128},
}

var integerKernels = []kernel{
	{"Sum", "Int8 Uint8", native, single(build.VPADDB)},
	{"Prod", "Int8 Uint8", bytesAsWords, single(build.VPMULLW)},
	{"Min", "Int8", native, single(build.VPMINSB)},
	{"Max", "Int8", native, single(build.VPMAXSB)},
	{"Min", "Uint8", native, single(build.VPMINUB)},
	{"Max", "Uint8", native, single(build.VPMAXUB)},

	{"Sum", "Int16 Uint16", native, single(build.VPADDW)},
	{"Prod", "Int16 Uint16", native, single(build.VPMULLW)},
	{"Min", "Int16", native, single(build.VPMINSW)},
	{"Max", "Int16", native, single(build.VPMAXSW)},
	{"Min", "Uint16", native, single(build.VPMINUW)},
	{"Max", "Uint16", native, single(build.VPMAXUW)},

	{"Sum", "Int32 Uint32", native, single(build.VPADDD)},
	{"Prod", "Int32 Uint32", native, single(build.VPMULLD)},
	{"Min", "Int32", native, single(build.VPMINSD)},
	{"Max", "Int32", native, single(build.VPMAXSD)},
	{"Min", "Uint32", native, single(build.VPMINUD)},
	{"Max", "Uint32", native, single(build.VPMAXUD)},

	{"Sum", "Int64 Uint64", native, single(build.VPADDQ)},
	{"Prod", "Int64 Uint64", native, prodInt64},
}

// Min and Max of 64-bit integers are single instructions only in AVX-512.
var emulatedOrder64 = []kernel{
	{"Min", "Int64", native, minInt64},
	{"Max", "Int64", native, maxInt64},
	{"Min", "Uint64", flipped(signs64, native), minInt64},
	{"Max", "Uint64", flipped(signs64, native), maxInt64},
}

var nativeOrder64 = []kernel{
	{"Min", "Int64", native, single(build.VPMINSQ)},
	{"Max", "Int64", native, single(build.VPMAXSQ)},
	{"Min", "Uint64", native, single(build.VPMINUQ)},
	{"Max", "Uint64", native, single(build.VPMAXUQ)},
}

var bitwiseKernels = []kernel{
	{"And", bitwiseTypes, native, single(build.VANDPS)},
	{"Or", bitwiseTypes, native, single(build.VORPS)},
	{"Xor", bitwiseTypes, native, single(build.VXORPS)},
}
