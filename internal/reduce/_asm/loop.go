package main

import (
	"fmt"
	"slices"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const (
	accumulators = 4  // in the main loop: enough to hide an add's latency
	sliceBytes   = 24 // from one element of srcs to the next
)

// emitKernel emits a function that keeps a few vectors in registers while it
// walks across the sources. It stores them after it has read every source, so
// dst may be any of those.
func emitKernel(s isa, k kernel) {
	name := k.funcName(s)
	build.TEXT(name, build.NOSPLIT, "func(dst []byte, srcs [][]byte, lo, hi int)")
	build.Pragma("noescape")

	l := loop{
		isa:    s,
		dst:    build.Load(build.Param("dst").Base(), build.GP64()),
		srcs:   build.Load(build.Param("srcs").Base(), build.GP64()),
		offset: build.Load(build.Param("lo"), build.GP64()),
		end:    build.Load(build.Param("hi"), build.GP64()),
	}
	count := build.Load(build.Param("srcs").Len(), build.GP64())
	build.IMUL3Q(operand.U8(sliceBytes), count, count)
	build.ADDQ(l.srcs, count)
	l.srcsEnd = count
	l.codec, l.combine = k.layout(s), k.arithmetic(s)

	l.emit("unrolled", accumulators/l.codec.parts)
	l.emit("single", 1)
	build.VZEROUPPER()
	build.RET()
}

// loop is the state that a kernel's two loops share.
type loop struct {
	isa     isa
	codec   codec
	combine combiner

	dst, srcs, srcsEnd, offset, end reg.Register
}

// emit emits a loop that folds n vectors a turn, while that many are left.
func (l loop) emit(label string, n int) {
	nextSource, done := label+"_source", label+"_done"
	stepEnd, header, src := build.GP64(), build.GP64(), build.GP64()
	at := func(base reg.Register, i int) operand.Mem {
		return operand.Mem{Base: base, Index: l.offset, Scale: 1, Disp: i * l.isa.bytes}
	}

	build.Comment(fmt.Sprintf("Fold %d bytes at a time.", n*l.isa.bytes))
	build.Label(label)
	build.LEAQ(operand.Mem{Base: l.offset, Disp: n * l.isa.bytes}, stepEnd)
	build.CMPQ(stepEnd, l.end)
	build.JG(operand.LabelRef(done))
	build.MOVQ(operand.Mem{Base: l.srcs}, src)
	acc := make([][]vector, n)
	for i := range acc {
		acc[i] = l.codec.load(at(src, i))
	}
	build.LEAQ(operand.Mem{Base: l.srcs, Disp: sliceBytes}, header)

	build.Label(nextSource)
	build.MOVQ(operand.Mem{Base: header}, src)
	for i := range acc {
		for part, in := range l.codec.load(at(src, i)) {
			l.combine(acc[i][part], in)
		}
	}
	build.ADDQ(operand.U8(sliceBytes), header)
	build.CMPQ(header, l.srcsEnd)
	build.JB(operand.LabelRef(nextSource))

	if l.codec.finish != nil {
		l.codec.finish(label, slices.Concat(acc...))
	}
	for i := range acc {
		l.codec.store(acc[i], at(l.dst, i))
	}
	build.MOVQ(stepEnd, l.offset)
	build.JMP(operand.LabelRef(label))
	build.Label(done)
}
