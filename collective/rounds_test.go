package collective_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/cuda/cudatest"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/ranktest"
	"github.com/gorun-hpc/gorun/transport"
)

// useEverything has the library take each kind of memory that it keeps for ranks on
// one GPU, and leaves a Comm open.
func useEverything(ctx context.Context, c *collective.Comm) error {
	twin, err := c.Dup(ctx)
	if err != nil {
		return err
	}
	swap := ranktest.Collective{Kind: transport.Alltoall, Type: elem.TypeUint8, Count: 9, Memory: ranktest.Device, InPlace: true}
	err = errors.Join(ringAndSum(ctx, twin), swap.Check(ctx, c), ranktest.Ring(ctx, c, ranktest.Device, ranktest.Heap, elem.TypeUint8, 10))
	if stats := c.Stats(); stats.Pinned.Peak == 0 || stats.IPCCache.BounceBytes == 0 {
		return errors.Join(err, fmt.Errorf("no memory was pinned, or there is no bounce buffer:\n%v", stats))
	}
	return err
}

func TestRoundsOfRunAndOfInitStayFlat(t *testing.T) {
	const rounds = 100
	ofRun := func(t *testing.T, run func(*testing.T, ranktest.Func)) {
		ledgers := [2]ranktest.Ledger{{Rounds: rounds}, {Rounds: rounds}}
		for round := range ledgers[0].Entries() {
			run(t, func(ctx context.Context, c *collective.Comm) error {
				return errors.Join(ledgers[c.Rank()].Enter(ctx, c, round), useEverything(ctx, c))
			})
		}
	}
	job := ranks(2, collective.WithBounceBytes(2<<20))
	t.Run("sim", func(t *testing.T) {
		// Each round also checks that its simulated processes hold nothing afterwards.
		ofRun(t, func(t *testing.T, fn ranktest.Func) { job.Simulated(t, fn) })
	})
	t.Run("real-run", func(t *testing.T) {
		cudatest.Real(t)
		ofRun(t, job.Goroutines)
	})
	t.Run("real-init", func(t *testing.T) {
		cudatest.Real(t)
		output, err := job.Launch(t, func() {
			ctx, ledger := t.Context(), ranktest.Ledger{Rounds: rounds}
			for round := range ledger.Entries() {
				c, err := collective.Init(ctx)
				if err == nil {
					err = errors.Join(ledger.Enter(ctx, c, round), useEverything(ctx, c), c.Close())
				}
				if err != nil {
					panic(err)
				}
			}
		})
		if t.Log(output); err != nil {
			t.Error(err)
		}
	})
}

// The test above would miss a leak of pinned memory if this one failed.
func TestPinnedMemoryShowsInUsage(t *testing.T) {
	cudatest.Real(t)
	ranks(1).Goroutines(t, func(_ context.Context, c *collective.Comm) error {
		before, beforeErr := ranktest.Measure(c)
		gpu, _ := c.GPU()
		d := (*cuda.Device)(gpu)
		pinned, pinErr := d.Driver().AllocPinned(d.Context(), 16<<20)
		after, afterErr := ranktest.Measure(c)
		return errors.Join(beforeErr, pinErr, afterErr, equal("KiB of pinned memory seen", after.SharedKiB-before.SharedKiB, 16<<10),
			d.Driver().FreePinned(d.Context(), pinned))
	})
}
