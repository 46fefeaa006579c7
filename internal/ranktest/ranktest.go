// Package ranktest runs one test function on every kind of rank: goroutines and
// processes, with the simulated driver and with the real one.
package ranktest

import (
	"context"
	"testing"
	"time"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/cuda/cudasim"
	"github.com/gorun-hpc/gorun/internal/cuda/cudasim/simkernels"
	"github.com/gorun-hpc/gorun/internal/cuda/cudatest"
	"github.com/gorun-hpc/gorun/internal/setup"
)

// limit turns a hang into a failure that says which call was waiting.
const limit = 3 * time.Minute

// Func is the body of a rank. Its error fails the test. It may run in another
// process, so it must not use the *testing.T or report through variables.
type Func = func(context.Context, *collective.Comm) error

// Job says how many ranks to run, and with what.
type Job struct {
	Ranks   int
	Options []collective.Option

	// For the simulated driver.
	Machine cudasim.Options
	Visible func(rank int) []int   // what CUDA_VISIBLE_DEVICES would show each process
	Define  func(*cudasim.Machine) // gives the test's own kernels their twins
	// Reckless is for a test that itself breaks the driver's rules, so that faults
	// and leaks are expected.
	Reckless bool
}

// OnHost runs fn in the subtests "goroutines" and "processes".
func (j Job) OnHost(t *testing.T, fn Func) {
	t.Run("goroutines", func(t *testing.T) { j.Goroutines(t, fn) })
	if !Racing { // the detector sees more among goroutines
		t.Run("processes", func(t *testing.T) { j.Processes(t, fn) })
	}
}

// OnGPU runs fn as goroutines and as processes, on the simulated driver and on
// the real one.
func (j Job) OnGPU(t *testing.T, fn Func) {
	t.Run("sim-goroutines", func(t *testing.T) { j.simulate(t, 1, fn) })
	j.OnGPUProcesses(t, fn)
	t.Run("real-goroutines", func(t *testing.T) {
		cudatest.Real(t)
		j.Goroutines(t, fn)
	})
}

// OnGPUProcesses is OnGPU for a test that needs a process for each rank.
func (j Job) OnGPUProcesses(t *testing.T, fn Func) {
	t.Run("sim-processes", func(t *testing.T) { j.Simulated(t, fn) })
	t.Run("real-processes", func(t *testing.T) {
		cudatest.Real(t)
		j.Processes(t, fn)
	})
}

// Goroutines runs fn under collective.Run.
func (j Job) Goroutines(t *testing.T, fn Func) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	defer cancel()
	if err := collective.Run(ctx, j.Ranks, fn, j.Options...); err != nil {
		t.Fatal(err)
	}
}

// Simulated runs fn with a simulated process for each rank, and returns those.
// It fails the test if the library breaks a rule of the driver or leaks.
func (j Job) Simulated(t *testing.T, fn Func) []*cudasim.Process {
	t.Helper()
	return j.simulate(t, j.Ranks, fn)
}

func (j Job) simulate(t *testing.T, processCount int, fn Func) []*cudasim.Process {
	t.Helper()
	machine := cudatest.Machine(t, j.Machine)
	if j.Reckless {
		machine = cudasim.NewMachine(j.Machine)
	}
	simkernels.Define(machine)
	if j.Define != nil {
		j.Define(machine)
	}
	processes := make([]*cudasim.Process, processCount)
	for i := range processes {
		var visible []int
		if j.Visible != nil {
			visible = j.Visible(i)
		}
		processes[i] = machine.NewProcess(visible...)
	}
	j.Options = append([]collective.Option{func(s *setup.Setup) {
		s.Driver = func(rank int) (cuda.Driver, error) { return processes[rank%processCount], nil }
	}}, j.Options...)
	j.Goroutines(t, fn)
	for i, p := range processes {
		live := p.Live()
		if live.Allocations = 0; live != (cudasim.Resources{}) && !j.Reckless {
			t.Errorf("after Close, process %d still holds %+v", i, live)
		}
	}
	return processes
}
