package collective

import (
	"log/slog"
	"reflect"
	"time"

	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/engine"
	"github.com/gorun-hpc/gorun/internal/errs"
)

// Op is a reduction. It uses Go's own arithmetic, on the CPU and on the GPU.
// Float16 and BFloat16 are combined in float32 and rounded once.
//
// Rounding depends on the order in which the ranks are combined. Every rank always
// gets the same bits, and so does every run of the same job, unless NCCL runs the
// call: it picks its own order, and rounds at every step. With [WithReproducible]
// the order is ((rank 0 ∘ rank 1) ∘ rank 2) ∘ ..., whatever the transport, the size
// of the data and the placement of the ranks. Only the sign and payload of a NaN
// may then still differ between a CPU and a GPU.
type Op struct {
	code   elem.Op
	custom *customOp
}

// The reductions.
var (
	// Sum and Prod take integers, which wrap around, floats and complex numbers.
	Sum, Prod = Op{code: elem.Sum}, Op{code: elem.Prod}
	// Min and Max take integers and floats. As in Go, a NaN wins and -0 is less than +0.
	Min, Max = Op{code: elem.Min}, Op{code: elem.Max}
	// Avg takes floats and complex numbers. It divides their Sum by the number of
	// ranks that contribute to it, so a Scan gives running means.
	Avg = Op{code: elem.Avg}
	// And, Or and Xor are bitwise on integers and logical on bool.
	And, Or, Xor = Op{code: elem.And}, Op{code: elem.Or}, Op{code: elem.Xor}
)

type customOp struct {
	goType  reflect.Type
	elem    elem.Type
	combine engine.Combine
	err     error
}

// NewOp returns the reduction of T that combine defines. T is an Element, or what
// [Records] takes. combine sets acc[i] = acc[i] ∘ in[i] for each i, where ∘ is
// associative. Unless it is also commutative, acc always comes from lower ranks than in.
//
// combine gets the data in pieces, on the CPU, and on any goroutine. The rank's other
// communication waits while it runs, so it must not block or use any Comm or Request, even
// for Stats. Nor may it change in or keep either slice. If it panics, the Comm is revoked.
//
// All ranks must pass the same function: they can compare only T and commutative.
func NewOp[T any](combine func(acc, in []T), commutative bool) Op {
	custom := &customOp{
		goType: reflect.TypeFor[T](),
		combine: func(acc, in []byte) {
			defer time.AfterFunc(stuckAfter, warnOfStuckOp).Stop()
			combine(elem.View[T](acc), elem.View[T](in))
		},
	}
	if custom.elem, custom.err = elem.RecordOf[T](); custom.err != nil {
		custom.err = errs.Invalidf("op made by NewOp: %v", custom.err)
	} else if combine == nil {
		custom.err = errs.Invalidf("op made by NewOp with a nil function")
	}
	if commutative {
		return Op{elem.Commutative, custom}
	}
	return Op{elem.Associative, custom}
}

// stuckAfter is far longer than any function takes for one piece, unless it waits for something.
const stuckAfter = 5 * time.Second

func warnOfStuckOp() {
	slog.Warn("gorun: a function given to NewOp has not returned, and its rank cannot communicate until it does; it must not block, or use a Comm",
		"after", stuckAfter)
}

func (o Op) String() string { return o.code.String() }

// check returns an error unless o can reduce t, which is None if a buffer was left out.
func (o Op) check(t elem.Type) error {
	switch {
	case o.code == elem.NoOp:
		return errs.Invalidf("the zero Op is no reduction")
	case (o.code == elem.MinLoc || o.code == elem.MaxLoc) && t != elem.None && !t.IsLoc():
		return errs.Invalidf("%v cannot reduce %v elements: it takes Loc[T], and not a type defined from it", o, t)
	case o.custom == nil && t != elem.None && !o.code.Fits(t):
		return errs.Invalidf("%v cannot reduce %v elements", o, t)
	case o.custom == nil:
		return nil
	case o.custom.err == nil && t != elem.None && t != o.custom.elem:
		return errs.Invalidf("a NewOp of %v cannot reduce %v elements", o.custom.goType, t)
	default:
		return o.custom.err
	}
}

func (o Op) combine() engine.Combine {
	if o.custom == nil {
		return nil
	}
	return o.custom.combine
}
