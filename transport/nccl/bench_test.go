package nccl_test

import (
	"context"
	"errors"
	"testing"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/nccl/nccltest"
	"github.com/gorun-hpc/gorun/internal/ranktest"
)

// BenchmarkOneRank times what surrounds a launch, since NCCL has only a copy to do.
func BenchmarkOneRank(b *testing.B) {
	job := nccltest.Real(b, ranks(1, forced))
	err := collective.Run(b.Context(), 1, func(ctx context.Context, c *collective.Comm) error {
		region := must(ranktest.NewRegion(c, ranktest.Device, sum.Type, make([]byte, 8), true))
		call := func() error { return c.Allreduce(ctx, region.Sub(0, 1), region.Sub(1, 2), collective.Sum) }
		err := call()
		for b.Loop() {
			err = errors.Join(err, call())
		}
		return errors.Join(err, region.Free())
	}, job.Options...)
	if err != nil {
		b.Fatal(err)
	}
}
