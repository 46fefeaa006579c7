package programs

import (
	"cmp"

	"github.com/gorun-hpc/gorun/collective"
)

// An operator is a reduction.
type operator struct {
	name     string
	takes    class
	builtIn  collective.Op
	bytewise bool // a NewOp that takes any bits
}

var (
	sum     = &operator{name: "Sum", takes: integer | float | complexNumber, builtIn: collective.Sum}
	prod    = &operator{name: "Prod", takes: integer | float | complexNumber, builtIn: collective.Prod}
	minimum = &operator{name: "Min", takes: integer | float, builtIn: collective.Min}
	maximum = &operator{name: "Max", takes: integer | float, builtIn: collective.Max}
	avg     = &operator{name: "Avg", takes: float | complexNumber, builtIn: collective.Avg}
	and     = &operator{name: "And", takes: integer | boolean, builtIn: collective.And}
	or      = &operator{name: "Or", takes: integer | boolean, builtIn: collective.Or}
	xor     = &operator{name: "Xor", takes: integer | boolean, builtIn: collective.Xor}
	minLoc  = &operator{name: "MinLoc", takes: loc, builtIn: collective.MinLoc}
	maxLoc  = &operator{name: "MaxLoc", takes: loc, builtIn: collective.MaxLoc}

	commuting = &operator{name: "a commutative NewOp", takes: integer | record, bytewise: true}
	twisting  = &operator{name: "a non-commutative NewOp", takes: integer | record, bytewise: true}
	rounding  = &operator{name: "a NewOp that rounds", takes: float}

	operators = []*operator{sum, prod, minimum, maximum, avg, and, or, xor, minLoc, maxLoc, commuting, twisting, rounding}
)

func (o *operator) fits(e *element) bool {
	return o.takes&e.class != 0 && (o != twisting || e.size >= 3) && (o != rounding || e.size == 8)
}

func (o *operator) op(e *element) collective.Op {
	switch {
	case o.bytewise:
		return e.newOp(func(acc, in []byte) { addBytes(acc, in, e.size, o == twisting) }, o == commuting)
	case o == rounding:
		return collective.NewOp(func(acc, in []float64) {
			for i := range acc {
				acc[i] += in[i]
			}
		}, true)
	default:
		return o.builtIn
	}
}

// addBytes adds byte by byte. With twist, the first three bytes of each element
// multiply as unitriangular matrices do: associatively, but not commutatively.
func addBytes(acc, in []byte, size int, twist bool) {
	for i := 0; twist && i < len(acc); i += size {
		acc[i+2] += acc[i] * in[i+1]
	}
	for i := range acc {
		acc[i] += in[i]
	}
}

// fold is the model of a reduction: it combines blocks from left to right.
func (o *operator) fold(blocks []block) block {
	result := blocks[0]
	result.tile = make([]byte, len(result.tile))
	operands := make([][]byte, len(blocks))
	for at := 0; at < len(result.tile); at += result.size {
		for i, b := range blocks {
			operands[i] = b.tile[at : at+b.size]
		}
		o.foldElement(result.element, result.tile[at:at+result.size], operands)
	}
	return result
}

func (o *operator) foldElement(e *element, out []byte, operands [][]byte) {
	if e.class&(float|complexNumber) != 0 {
		o.foldNumbers(e.number, out, operands)
		return
	}
	copy(out, operands[0])
	for _, in := range operands[1:] {
		switch {
		case o.bytewise:
			addBytes(out, in, e.size, o == twisting)
		case e.class != loc:
			storeBits(out, o.onIntegers(e, loadBits(out), loadBits(in)))
		case o.prefers(e.number, in, out):
			copy(out, in)
		}
	}
}

func (o *operator) onIntegers(e *element, a, b uint64) uint64 {
	switch o {
	case sum:
		return a + b
	case prod:
		return a * b
	case and:
		return a & b
	case or:
		return a | b
	case xor:
		return a ^ b
	}
	less := a < b
	if unused := 64 - 8*e.size; e.class == signed {
		less = int64(a<<unused) < int64(b<<unused)
	}
	if less == (o == minimum) {
		return a
	}
	return b
}

// prefers reports whether the Loc a wins over b.
func (o *operator) prefers(f *format, a, b []byte) bool {
	byValue := cmp.Compare(f.load(a), f.load(b))
	if o == maxLoc {
		byValue = -byValue
	}
	return cmp.Or(byValue, cmp.Compare(int64(loadBits(a[8:])), int64(loadBits(b[8:])))) < 0
}

// foldNumbers takes a float for a complex number whose imaginary part is dropped.
func (o *operator) foldNumbers(f *format, out []byte, operands [][]byte) {
	isComplex := len(out) > f.size
	load := func(b []byte) (re, im float64) { return f.load(b), f.load(b[len(b)-f.size:]) }
	re, im := load(operands[0])
	for _, in := range operands[1:] {
		switch x, y := load(in); {
		case o == minimum:
			re = min(re, x)
		case o == maximum:
			re = max(re, x)
		case o == prod && isComplex:
			re, im = float64(re*x)-float64(im*y), float64(re*y)+float64(im*x) // the conversions forbid fusing
		case o == prod:
			re *= x
		default:
			re, im = re+x, im+y
		}
		re, im = f.round(re), f.round(im)
	}
	if n := float64(len(operands)); o == avg {
		re, im = re/n, im/n
	}
	if f.store(out, re); isComplex {
		f.store(out[f.size:], im)
	}
}
