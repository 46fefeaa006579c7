package main

import (
	"context"
	"errors"
	"testing"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/cuda/cudasim"
	"github.com/gorun-hpc/gorun/internal/ranktest"
)

const leakBytes = 2 << 20

// leaking makes each rank lose some GPU memory whenever it sets up a pattern.
func leaking(_ context.Context, e *endpoint, p part) part {
	if _, err := allocateDevice(e.comm, leakBytes); err != nil {
		p.call = func() error { return err }
	}
	return p
}

func churnOf(exchange *pattern) *pattern {
	p := *churn
	p.campaign = func(ctx context.Context, k *campaign) error { return k.churn(ctx, exchange) }
	return &p
}

func TestOnlyLostMemoryIsExtra(t *testing.T) {
	const ranks, steps = 3, 3
	for _, devices := range []int{1, 2} {
		o := mustParse(t, quick+"--memory aware,staged --sizes 60000 --steps 3")
		o.patterns = []*pattern{halo, tampered(halo, leaking), churn, churnOf(tampered(halo, leaking))}
		job := ranktest.Job{Ranks: ranks, Machine: cudasim.Options{Devices: devices, PeerAccess: true}}
		rows := mustMeasure(t, job, o)

		const step = ranks * leakBytes
		for i, want := range []map[string]float64{
			{"gpu_extra_bytes": 0},
			{"gpu_extra_bytes": step},
			{"gpu_start_bytes": 0, "gpu_extra_bytes": 0, "gpu_end_bytes": 0},
			{"gpu_start_bytes": step, "gpu_extra_bytes": steps * step, "gpu_end_bytes": steps * step},
		} {
			aware, staged := rows[2*i], rows[2*i+1]
			for column, bytes := range want {
				if aware.number(t, column) != bytes || staged.number(t, column) != bytes {
					t.Errorf("%d devices: want %s of %v in\n%v\n%v", devices, column, bytes, aware, staged)
				}
			}
			if aware.number(t, "mapped_bytes") == 0 || staged["mapped_bytes"] != "0" || staged.number(t, "pinned_bytes") == 0 {
				t.Errorf("%d devices: want aware to map and staged to pin in\n%v\n%v", devices, aware, staged)
			}
		}
	}
}

func TestChurnChecksEveryStep(t *testing.T) {
	o := mustParse(t, "--csv --memory aware -d int64 --sizes 4K --steps 7")
	o.patterns = []*pattern{churnOf(tampered(allreduce, spoiling(func(int) bool { return true })))}
	text, err := simulate(t, ranktest.Job{Ranks: 2}, o)
	if got := parseCSV(t, text)[0]["wrong"]; got != "7" || err == nil {
		t.Errorf("got %s wrong elements and %v, want 7 and an error", got, err)
	}
}

func TestChurnSizesVary(t *testing.T) {
	next, seen := churnSizes([]int{4, 4000}, float32Element), map[int]bool{}
	for range 100 {
		size := next()
		if seen[size] = true; size != 4 && (size < 2000 || size > 4000 || size%4 != 0) {
			t.Errorf("got a size of %d", size)
		}
	}
	if len(seen) < 20 || !seen[4] {
		t.Errorf("got only the sizes %v", seen)
	}
}

func TestOneRankOutOfMemoryStopsAllWithOneError(t *testing.T) {
	o := mustParse(t, quick+"--patterns allreduce --sizes 8")
	full := errors.New("no room")
	o.memories = []*memory{{name: "scarce", allocate: func(c *collective.Comm, bytes int) (region, error) {
		if c.Rank() == 1 {
			return region{}, full
		}
		return allocateShared(c, bytes)
	}}}
	_, err := simulate(t, ranktest.Job{Ranks: 3}, o)
	if want := "rank 1: allreduce of 8B in scarce memory: allocating 8B: no room"; !errors.Is(err, full) || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}
