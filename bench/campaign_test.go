package main

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gorun-hpc/gorun/internal/cuda/cudasim"
	"github.com/gorun-hpc/gorun/internal/cuda/cudatest"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/ranktest"
)

// playing makes p's campaign exchange another pattern than halo until the test ends.
func playing(t *testing.T, p, exchange *pattern, play func(*campaign, context.Context, *pattern) error) {
	before := p.campaign
	t.Cleanup(func() { p.campaign = before })
	p.campaign = func(ctx context.Context, k *campaign) error { return play(k, ctx, exchange) }
}

func TestDropAndResizeCountOnlyLostMemory(t *testing.T) {
	const step, steps = 2 * leakBytes, 3
	check := func(args string, want ...[3]float64) {
		t.Helper()
		o := mustParse(t, "--patterns drop,resize --memory aware --sizes 600K --steps 3 "+args)
		for i, r := range mustMeasure(t, ranktest.Job{Ranks: 2}, o) {
			got := [3]float64{r.number(t, "gpu_start_bytes"), r.number(t, "gpu_extra_bytes"), r.number(t, "gpu_end_bytes")}
			if got != want[i] || r["transport"] != "cudaipc" || r["free"] != "gorun" {
				t.Errorf("%q: want a start, peak and end of %v in %v", args, want[i], r)
			}
		}
	}
	check("--rewrite", [3]float64{}, [3]float64{})

	playing(t, drop, tampered(halo, leaking), (*campaign).drop)
	playing(t, resize, tampered(halo, leaking), (*campaign).resize)
	path := filepath.Join(t.TempDir(), "resize.csv")
	check("--series "+path, [3]float64{steps * step, steps * step, steps * step}, [3]float64{step, steps * step, steps * step})
	const want = "label,step,unaccounted_mib\ngorun (Device.Free),0,4\ngorun (Device.Free),1,8\ngorun (Device.Free),2,12\n"
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("got %v and the series:\n%swant:\n%s", err, got, want)
	}
}

// The simulator objects when memory is freed while a peer has it mapped.
func TestOnlyTheDriverFreesBehindOurBack(t *testing.T) {
	for _, p := range []string{"churn", "drop", "resize"} {
		for _, how := range freeings {
			var last *cudasim.Machine
			job := ranktest.Job{Ranks: 2, Reckless: true, Define: func(m *cudasim.Machine) { last = m }}
			row := mustMeasure(t, job, mustParse(t, "--memory aware --sizes 4K --steps 2 --patterns "+p+" --free "+how.String()))[0]
			if faults := last.Faults(); (len(faults) > 0) != (how == byDriver) || row["free"] != how.String() {
				t.Errorf("%s freed by %v: got %v, and the faults %v", p, how, row, faults)
			}
		}
	}
}

func TestReclaim(t *testing.T) {
	job := ranktest.Job{Ranks: 3, Reckless: true}
	parse := func(patience time.Duration) *options {
		o := mustParse(t, "--patterns reclaim --memory aware --sizes 4K --steps 4")
		o.patience = patience
		return o
	}
	t.Run("returns", func(t *testing.T) {
		r := mustMeasure(t, job, parse(time.Minute))[0]
		if held := r.number(t, "gpu_extra_bytes"); held < granule || held > 4*granule || r.number(t, "microseconds") <= 0 {
			t.Errorf("want up to two buffers held for a while, got %v", r)
		}
	})
	t.Run("never held", func(t *testing.T) {
		job := job
		job.Machine.NoIPC = true
		if _, err := simulate(t, job, parse(time.Minute)); !errors.Is(err, errNeverHeld) || strings.Contains(err.Error(), "\n") {
			t.Errorf("got %v, want once: %v", err, errNeverHeld)
		}
	})
	t.Run("never returns", func(t *testing.T) {
		playing(t, reclaim, tampered(halo, leaking), (*campaign).reclaim)
		if _, err := simulate(t, job, parse(20*time.Millisecond)); err == nil || !strings.Contains(err.Error(), "still in use 20ms after cuMemFree") {
			t.Errorf("got %v", err)
		}
	})
}

func TestRotationsAreNewEachRoundAndStillReduce(t *testing.T) {
	r, seen := rotations{float32Element, map[series][]byte{}}, [][]byte{}
	for _, round := range []int{1, 2, period - 1, period} {
		values := func(rank int) []float32 {
			return elem.View[float32](r.of(series{origin{rank: rank}, round, 2, elem.Sum, period}))
		}
		a, b, sum := values(0), values(1), values(everyRank)
		for i := range period {
			if a[i]+b[i] != sum[i] {
				t.Fatalf("round %d: element %d of the sum is %v, not %v + %v", round, i, sum[i], a[i], b[i])
			}
		}
		if slices.ContainsFunc(seen, func(old []byte) bool { return bytes.Equal(old, elem.Bytes(a)) }) {
			t.Errorf("round %d repeats an earlier one", round)
		}
		seen = append(seen, elem.Bytes(a))
	}
}

func TestCampaignsOnTheRealGPU(t *testing.T) {
	cudatest.Real(t)
	lines, err := launch(t, 2, "--patterns churn,drop,resize,reclaim --memory aware --free all --sizes 1M --steps 4")
	if err != nil {
		t.Fatalf("%v\n%s", err, lines)
	}
	t.Log("\n" + strings.Join(lines, ""))
	if got, want := dataRows(lines), 3*len(freeings)+1; got != want {
		t.Errorf("got %d rows, want %d", got, want)
	}
}
