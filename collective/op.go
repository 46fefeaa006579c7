package collective

import "github.com/gorun-hpc/gorun/internal/elem"

// Op is a reduction. The ranks' elements are combined in rank order with Go's
// own arithmetic, so every rank gets the same bits, on the CPU or the GPU.
// Float16 and BFloat16 are combined in float32 and rounded once.
//
// NCCL is the exception: it gives every rank the same bits too, but picks its own
// order and rounds at every step. [WithNCCLComms](0) turns it off.
type Op struct{ builtin elem.Op }

// The reductions.
var (
	// Sum and Prod take integers, which wrap around, floats and complex numbers.
	Sum, Prod = Op{elem.Sum}, Op{elem.Prod}
	// Min and Max take integers and floats. As in Go, a NaN wins and -0 is less than +0.
	Min, Max = Op{elem.Min}, Op{elem.Max}
	// Avg takes floats and complex numbers. It divides their Sum by the number of
	// ranks that contribute to it, so a Scan gives running means.
	Avg = Op{builtin: elem.Avg}
	// And, Or and Xor are bitwise on integers and logical on bool.
	And, Or, Xor = Op{elem.And}, Op{elem.Or}, Op{elem.Xor}
)

func (o Op) String() string { return o.builtin.String() }
