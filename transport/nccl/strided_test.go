package nccl_test

import (
	"context"
	"errors"
	"testing"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/nccl/ncclsim"
	"github.com/gorun-hpc/gorun/internal/nccl/nccltest"
	"github.com/gorun-hpc/gorun/internal/ranktest"
)

// withGapsOn returns a sum in which one rank's output is strided.
func withGapsOn(rank int, c *collective.Comm) ranktest.Collective {
	call := sum
	if c.Rank() == rank {
		call.RecvGaps = ranktest.Gaps{Run: 3, Gap: 1}
	}
	return call
}

// The other rank is in NCCL's vote when it hears of the gaps: before there is a communicator, and after.
func TestOneStridedRankTakesACallOffNCCL(t *testing.T) {
	nccltest.OnNCCL(t, ranks(2), func(ctx context.Context, c *collective.Comm) (err error) {
		for rank := range c.Size() {
			before := carried(c)
			err = errors.Join(err, withGapsOn(rank, c).Check(ctx, c), equal("the bytes on NCCL", carried(c), before), onNCCL(ctx, c, sum))
		}
		return err
	})
}

func TestForcedNCCLRefusesStridedCallsOnAllRanks(t *testing.T) {
	nccltest.Simulated(t, ranks(2, forced), ncclsim.Options{}, func(ctx context.Context, c *collective.Comm) error {
		return errors.Join(refused(ctx, c, withGapsOn(1, c), "strided"), onNCCL(ctx, c, sum))
	})
}
