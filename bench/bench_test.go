package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/cuda/cudasim"
	"github.com/gorun-hpc/gorun/internal/cuda/cudatest"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/nccl/ncclsim"
	"github.com/gorun-hpc/gorun/internal/ranktest"
)

func TestEveryPatternOnEveryMemory(t *testing.T) {
	for ranks, args := range map[int]string{2: "", 3: "-r 2 --rewrite"} {
		t.Run(fmt.Sprint(ranks, "ranks"), func(t *testing.T) {
			rows := mustMeasure(t, ranktest.Job{Ranks: ranks}, mustParse(t, quick+"--memory all --sizes 4,40000 --steps 5 "+args))
			// Eleven patterns have two sizes, barrier has none, and churn one row for each GPU mode.
			if want := (11*2+1)*len(memories) + 2; len(rows) != want {
				t.Errorf("got %d rows, want %d", len(rows), want)
			}
			carriers := map[string]string{"host": "shm", "alloc": "shm", "aware": "cudaipc", "staged": "staging"}
			for _, r := range rows {
				want := carriers[r["memory"]]
				if r["pattern"] == "barrier" {
					want = ""
				}
				if r["wrong"] != "0" || r["transport"] != want || r["note"] != "" {
					t.Errorf("want a right result by way of %q, got %v", want, r)
				}
			}
		})
	}
}

func TestOneRankRunsAllButThePairs(t *testing.T) {
	o := mustParse(t, quick+"--patterns halo,broadcast,reduce,allreduce,scatter,gather,allgather,reducescatter,alltoall,churn --memory host,aware --sizes 64 --steps 2")
	if rows := mustMeasure(t, ranktest.Job{Ranks: 1}, o); len(rows) != 19 {
		t.Errorf("got %d rows, want 19", len(rows))
	}
}

func TestEveryTypeAndOp(t *testing.T) {
	pairs := 0
	for _, e := range elements {
		for _, op := range reductions {
			if op.Fits(e.Type) {
				pairs++
			}
		}
	}
	for ranks, memory := range map[int]string{2: "aware", contributors + 1: "host"} {
		o := mustParse(t, quick+"--patterns allreduce,gather -d all -o all --sizes 1K --memory "+memory)
		if rows, want := mustMeasure(t, ranktest.Job{Ranks: ranks}, o), pairs+len(elements); len(rows) != want {
			t.Errorf("%s: got %d rows, want %d", memory, len(rows), want)
		}
	}
}

func TestFallbackToStagingIsNoted(t *testing.T) {
	job := ranktest.Job{Ranks: 2, Machine: cudasim.Options{NoIPC: true}}
	text, err := simulate(t, job, mustParse(t, quick+"--patterns latency,allreduce --memory aware,staged --sizes 64K"))
	if err != nil {
		t.Fatal(err)
	}
	const note = "# note on aware in the row above: staging, not cudaipc, carried 100% of the data\n"
	if strings.Count(text, note) != 2 || strings.Count(text, "# note") != 2 {
		t.Errorf("want a note under each aware row alone:\n%s", text)
	}
}

func TestBounceBufferIsNoted(t *testing.T) {
	job := ranktest.Job{Ranks: 2, Options: []collective.Option{collective.WithIPCCacheEntries(0)}}
	for _, r := range mustMeasure(t, job, mustParse(t, quick+"--patterns latency,allreduce --memory aware --sizes 64K")) {
		if r["transport"] != "cudaipc" || !strings.HasPrefix(r["note"], "cudaipc could not map") || r.number(t, "gpu_extra_bytes") <= 0 {
			t.Errorf("want cudaipc, a note, and the bounce buffer as extra memory, got %v", r)
		}
	}
}

func TestNCCLMayRunAwareCollectives(t *testing.T) {
	job := ranktest.Job{
		Ranks: 2, Machine: cudasim.Options{Devices: 2, PeerAccess: true},
		Options: []collective.Option{ncclsim.New(ncclsim.Options{}).Install},
	}
	rows := mustMeasure(t, job, mustParse(t, quick+"--patterns halo,allreduce,churn --memory aware --sizes 64K --steps 2"))
	for i, want := range []string{"cudaipc", "nccl", "cudaipc+nccl"} {
		if r := rows[i]; r["transport"] != want || r["note"] != "" {
			t.Errorf("want %s and no note, got %v", want, r)
		}
	}
}

func TestRoute(t *testing.T) {
	for _, test := range []struct {
		memory  *memory
		traffic traffic
		want    route
	}{
		{awareMemory, traffic{"shm": 9, "cudaipc": 3, "staging": 1}, route{"cudaipc+staging", "staging, not cudaipc, carried 25% of the data"}},
		{awareMemory, traffic{"shm": 9, "cudaipc": 0, "nccl": 5}, route{"nccl", ""}},
		{awareMemory, traffic{"cudaipc": 1, "nccl": 2, "staging": 1}, route{"cudaipc+nccl+staging", "staging, not cudaipc, carried 25% of the data"}},
		{stagedMemory, traffic{"nccl": 1}, route{"nccl", "nccl, not staging, carried 100% of the data"}},
		{stagedMemory, traffic{"shm": 9, "staging": 0}, route{"", "staging carried nothing"}},
		{hostMemory, traffic{"shm": 9, "staging": 0}, route{"shm", ""}},
	} {
		if got := test.traffic.route(test.memory, 0); got != test.want {
			t.Errorf("%v with %v: got %q, want %q", test.memory, test.traffic, got, test.want)
		}
	}
}

func TestBuffersStartAPage(t *testing.T) {
	for _, size := range []int{4, 100, 5000, 1 << 20} {
		r, err := allocatePlain(nil, size)
		if offset := int(elem.AddressOf(r.host)) % os.Getpagesize(); err != nil || offset != 0 || len(r.host) != size {
			t.Errorf("%d bytes: got %d at offset %d in a page, and %v", size, len(r.host), offset, err)
		}
	}
}

func TestBatchAllocatesNothingPerCall(t *testing.T) {
	o := mustParse(t, "--rewrite")
	ranktest.Job{Ranks: 1}.Processes(t, func(ctx context.Context, c *collective.Comm) error {
		s := &rig{options: o, comm: c, memory: hostMemory}
		cell := cell{pattern: allreduce, element: float32Element, op: reductions[0], size: 64}
		return s.withBuffers(ctx, cell, func(b *buffers) (err error) {
			trial := s.newTrial(ctx, cell, b, &tally{traffic: traffic{}})
			allocations := func(calls int) float64 {
				return testing.AllocsPerRun(10, func() {
					_, failure := trial.batch(ctx, calls)
					err = errors.Join(err, failure)
				})
			}
			const calls = 200
			if each := (allocations(calls) - allocations(0)) / calls; each > 0.5 {
				return fmt.Errorf("%v allocations in each call", each)
			}
			return err
		})
	})
}

// launch runs the command as gorun would, and returns the lines of all ranks.
func launch(t *testing.T, ranks int, args string) ([]string, error) {
	t.Helper()
	output, err := ranktest.Job{Ranks: ranks}.Launch(t, func() { os.Exit(command(strings.Fields(args))) })
	return slices.Collect(strings.Lines(output)), err
}

func dataRows(lines []string) int {
	return len(slices.DeleteFunc(lines, func(line string) bool { return strings.HasPrefix(line, "[0] #") }))
}

func TestProcesses(t *testing.T) {
	lines, err := launch(t, 2, quick+"--memory host,alloc --sizes 8,64K")
	if err != nil {
		t.Fatalf("%v\n%s", err, lines)
	}
	if got, want := dataRows(lines), (11*2+1)*2; got != want {
		t.Errorf("got %d rows, want %d", got, want)
	}
}

func TestCompareOnTheRealGPU(t *testing.T) {
	cudatest.Real(t)
	lines, err := launch(t, 2, quick+"--compare-gpu --patterns all --sizes 16,1M --steps 10")
	if err != nil {
		t.Fatalf("%v\n%s", err, lines)
	}
	if got, want := dataRows(lines), 11*2+2; got != want {
		t.Errorf("got %d rows, want %d", got, want)
	}
}
