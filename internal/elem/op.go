package elem

import "fmt"

// Op identifies a reduction.
//
// Each of gorun's own implementations, on the CPU or the GPU, folds its inputs from left to
// right and follows Go's arithmetic: integers wrap; Min and Max are the
// built-in min and max, so a NaN wins and -0 is less than +0; no multiply is
// fused with an add. Avg divides the Sum, or each part of it, by the number of inputs.
// Float16 and BFloat16 are folded and divided in float32, and rounded once. Only
// the sign and payload of a NaN are left open.
//
// MinLoc and MaxLoc pick one input whole, the first in a total order: by Value as
// Min or Max would have it, with all NaNs alike; then by the lower Index; then by
// the first 8 bytes as a uint64, which only a NaN's bits or padding can still tell apart.
type Op uint8

// The reductions. NoOp is the Op of a call that reduces nothing.
const (
	NoOp Op = iota
	Sum
	Prod
	Min
	Max
	And
	Or
	Xor
	Avg
	MinLoc
	MaxLoc
	opCount
)

// The Ops that stand for a program's own function. They fit no Type here.
const (
	Commutative Op = 0xfe + iota
	Associative
)

// IsCustom reports whether o stands for a program's own function.
func (o Op) IsCustom() bool { return o >= Commutative }

var opNames = [opCount]string{"no op", "Sum", "Prod", "Min", "Max", "And", "Or", "Xor", "Avg", "MinLoc", "MaxLoc"}

// Ops lists the built-in reductions.
func Ops() []Op { return []Op{Sum, Prod, Min, Max, And, Or, Xor, Avg, MinLoc, MaxLoc} }

func (o Op) String() string {
	switch {
	case o == Commutative:
		return "a commutative NewOp"
	case o == Associative:
		return "a non-commutative NewOp"
	case o >= opCount:
		return fmt.Sprintf("op(%d)", uint8(o))
	default:
		return opNames[o]
	}
}

// Fits reports whether o is defined on t.
func (o Op) Fits(t Type) bool {
	switch o {
	case Sum, Prod:
		return t.IsInteger() || t.IsFloat() || t.IsComplex()
	case Min, Max:
		return t.IsInteger() || t.IsFloat()
	case And, Or, Xor:
		return t.IsInteger() || t == TypeBool
	case Avg:
		return t.IsFloat() || t.IsComplex()
	case MinLoc, MaxLoc:
		return t.IsLoc()
	default:
		return false
	}
}
