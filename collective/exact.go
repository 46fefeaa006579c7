package collective

import (
	"context"

	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/errs"
	"github.com/gorun-hpc/gorun/internal/exact"
	"github.com/gorun-hpc/gorun/transport"
)

// termsPerFetch bounds the host memory for terms that cannot be read where they are.
const termsPerFetch = 2 << 20 / 8

// ExactSum returns, on every rank, the sum of all ranks' terms, which are float64.
// Ranks may pass different numbers of them, or none.
//
// The sum is rounded once, to the nearest float64 with ties to even. So it does not
// depend on the number of ranks, or on how the terms are dealt and ordered, and it
// overflows only if the true sum does. A NaN among the terms, or infinities of both
// signs, give NaN. The sum is -0 only if every term is, and 0 if there are none.
//
// It costs a few nanoseconds a term, and one Allreduce of about 600 bytes. Terms that
// are on a GPU or have gaps are copied to host memory, 2 MiB at a time.
func (c *Comm) ExactSum(ctx context.Context, terms Buffer) (float64, error) {
	var sum exact.Sum
	// With a context that has ended, the Allreduce revokes c as any collective does.
	if err := c.addTerms(ctx, &sum, terms); err != nil && ctx.Err() == nil {
		c.group.Refuse(transport.Allreduce)
		return 0, failed("ExactSum", err)
	}
	if err := AllreduceSlice(ctx, c, sum[:], Sum); err != nil {
		return 0, failed("ExactSum", err)
	}
	return sum.Float64(), nil
}

func (c *Comm) addTerms(ctx context.Context, sum *exact.Sum, terms Buffer) error {
	switch {
	case terms.err != nil || terms.Len() == 0:
		return terms.err
	case terms.data.Type != elem.TypeFloat64:
		return errs.Invalidf("the terms are %v, and not float64", terms.data.Type)
	case !terms.data.OnDevice() && !terms.data.Strided():
		sum.Add(elem.View[float64](terms.data.Host()))
		return nil
	}
	fetched := make([]float64, min(terms.Len(), termsPerFetch))
	for lo := 0; lo < terms.Len(); lo += len(fetched) {
		fetched = fetched[:min(len(fetched), terms.Len()-lo)]
		dst, src := Slice(fetched), terms.Sub(lo, lo+len(fetched))
		if err := c.group.Copy(ctx, &dst.data, &src.data); err != nil {
			return err
		}
		sum.Add(fetched)
	}
	return nil
}
