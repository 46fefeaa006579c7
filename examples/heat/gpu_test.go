package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math"
	"strings"
	"testing"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/gpu"
	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/cuda/cudasim"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/ranktest"
	"github.com/gorun-hpc/gorun/internal/setup"
)

func defineStencil(m *cudasim.Machine) { m.Define("stencil", stencilTwin) }

// stencilTwin is stencil.cu for the simulated driver. Like the kernel, it reaches
// only the columns that the launch has threads for.
func stencilTwin(l *cudasim.Launch) error {
	params := elem.View[uint64](l.Params)
	rows, width, alpha := int(params[3]), int(params[4]), math.Float64frombits(params[5])
	var memory [3][]float64
	for i, count := range []int{(rows + 2) * width, (rows + 2) * width, 1} {
		bytes, err := l.Memory(cuda.Ptr(params[i]), 8*count)
		if err != nil {
			return err
		}
		memory[i] = elem.View[float64](bytes)
	}
	u, next, largest := memory[0], memory[1], &memory[2][0]
	for i := 1; i <= rows; i++ {
		for j := 1; j < min(width-1, l.Grid.X*l.Block.X); j++ {
			at := i*width + j
			change := float64(alpha * (u[at-width] + u[at+width] + u[at-1] + u[at+1] - float64(4*u[at])))
			next[at] = u[at] + change
			*largest = max(*largest, math.Abs(change))
		}
	}
	return nil
}

func TestGPUFieldEqualsReference(t *testing.T) {
	for _, path := range []struct {
		mode         collective.GPUMode
		used, unused string
	}{{collective.Aware, "cudaipc", "staging"}, {collective.Staged, "staging", "cudaipc"}} {
		check := func(ctx context.Context, c *collective.Comm) error {
			var halos int64 // the bytes sent to one neighbour
			for _, opts := range []options{
				{grid: grid{301}, steps: 21, interval: 8},           // several blocks across; on 2 ranks, several rows a thread
				{grid: grid{c.Size()}, steps: 6, interval: 1},       // a row each
				{grid: grid{2*c.Size() + 1}, steps: 6, interval: 1}, // two rows, and on one rank three
			} {
				opts.device = "gpu"
				if _, err := solveAndCompare(ctx, c, opts); err != nil {
					return err
				}
				halos += int64(opts.steps * opts.width() * 8)
			}
			neighbours := min(c.Rank(), 1) + min(c.Size()-1-c.Rank(), 1)
			want := halos * int64(neighbours)
			stats := c.Stats().Transports
			if used := stats[path.used]; used.Sent < want || used.Received < want || stats[path.unused] != (collective.Traffic{}) {
				return fmt.Errorf("want %d bytes each way by %s and none by %s, got %+v", want, path.used, path.unused, stats)
			}
			return nil
		}
		for ranks := 1; ranks <= 4; ranks++ {
			t.Run(fmt.Sprintf("%v/ranks=%d", path.mode, ranks), func(t *testing.T) {
				options := []collective.Option{collective.WithGPUMode(path.mode)}
				ranktest.Job{Ranks: ranks, Options: options, Define: defineStencil}.OnGPU(t, check)
			})
		}
	}
}

// expectRun checks what rank 0 prints or returns. Other ranks must leave errors to it.
func expectRun(args string, wants ...string) ranktest.Func {
	return func(ctx context.Context, c *collective.Comm) error {
		var output strings.Builder
		out := log.New(&output, "", 0)
		err := run(ctx, c, strings.Fields("--output= --size=30 --steps=5 "+args), out)
		if c.Rank() != 0 {
			if errors.Is(err, errElsewhere) {
				return nil
			}
			return err
		}
		out.Print("returned: ", err)
		for _, want := range wants {
			if !strings.Contains(output.String(), want) {
				return fmt.Errorf("%s: want %q in:\n%s", args, want, &output)
			}
		}
		return nil
	}
}

func TestAutoUsesGPUs(t *testing.T) {
	// Two halos of 32 values in each of 5 steps.
	ranktest.Job{Ranks: 2, Define: defineStencil}.OnGPU(t, expectRun("", "on GPU (", "cudaipc    2560 bytes of halos", "returned: <nil>"))
}

func TestRankWithoutGPU(t *testing.T) {
	without := func(missing int) ranktest.Job {
		return ranktest.Job{Ranks: 3, Options: []collective.Option{func(s *setup.Setup) {
			simulated := s.Driver
			s.Driver = func(rank int) (cuda.Driver, error) {
				if rank == missing {
					return nil, gpu.ErrNoGPU
				}
				return simulated(rank)
			}
		}}}
	}
	without(2).Simulated(t, expectRun("", "on CPUs (opening a GPU failed on rank 2)", "returned: <nil>"))
	without(0).Simulated(t, expectRun("--device=gpu", "returned: --device gpu: ", "no GPU"))
}

func TestGridTooLargeForGPU(t *testing.T) {
	job := ranktest.Job{Ranks: 2, Machine: cudasim.Options{DeviceBytes: 1 << 20}}
	job.Simulated(t, expectRun("--size=600", "returned: --size 600 on the GPU: "))
}

// The twin cannot notice a mistake in the PTX, so check what text can show.
func TestPTX(t *testing.T) {
	if !strings.Contains(stencilPTX, ".version 8.2\n.target sm_75\n") {
		t.Error("the PTX is not from CUDA 12.2 for compute_75")
	}
	// The driver may fuse arithmetic that names no rounding mode.
	for _, banned := range []string{"fma.", "mul.f64", "add.f64", "sub.f64", ".file"} {
		if strings.Contains(stencilPTX, banned) {
			t.Errorf("the PTX contains %q", banned)
		}
	}
}
