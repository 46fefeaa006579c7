package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"math"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/nccl/ncclsim"
	"github.com/gorun-hpc/gorun/internal/nccl/nccltest"
	"github.com/gorun-hpc/gorun/internal/ranktest"
)

// tolerance bounds how far any weight or prediction may be from one rank's on a CPU.
const tolerance = 1e-12

var (
	quiet = log.New(io.Discard, "", 0)
	brief = options{batch: 12, steps: 10, rate: 0.1}
)

// outcome trains, and returns this rank's weights, followed on root by the predictions.
func outcome(ctx context.Context, t *trainer) ([]float64, error) {
	if err := t.run(ctx, quiet); err != nil {
		return nil, err
	}
	var values []float64
	for _, l := range t.layers {
		values = append(values, t.d.read(l.weights)...)
	}
	if t.c.Rank() == root {
		values = append(values, t.d.read(t.allPredictions)...)
	}
	return values, t.d.err()
}

// reference is the outcome on one rank and a CPU.
var reference = sync.OnceValues(func() (values []float64, err error) {
	err = collective.Run(context.Background(), 1, func(ctx context.Context, c *collective.Comm) (err error) {
		values, err = outcome(ctx, newTrainer(c, cpu{}, brief))
		return err
	})
	return values, err
})

// distance returns how far t's outcome is from the reference.
func distance(ctx context.Context, t *trainer) (largest float64, err error) {
	want, err := reference()
	if err != nil {
		return 0, err
	}
	got, err := outcome(ctx, t)
	for i := range got {
		largest = max(largest, math.Abs(got[i]-want[i]))
	}
	return largest, err
}

func onDevice(choice string, fn func(context.Context, *collective.Comm, device) error) ranktest.Func {
	return func(ctx context.Context, c *collective.Comm) error {
		d, err := openDevice(ctx, c, choice)
		if err != nil {
			return err
		}
		return errors.Join(fn(ctx, c, d), d.close())
	}
}

func matchesOneRank(ctx context.Context, c *collective.Comm, d device) error {
	off, err := distance(ctx, newTrainer(c, d, brief))
	if err == nil && !(off <= tolerance) {
		err = fmt.Errorf("the outcome is %g from that of one rank, want at most %g", off, tolerance)
	}
	return err
}

func TestMatchesOneRank(t *testing.T) {
	for ranks := 1; ranks <= 4; ranks++ {
		job := ranktest.Job{Ranks: ranks, Define: defineKernels}
		t.Run(fmt.Sprint("cpu/ranks=", ranks), func(t *testing.T) { job.OnHost(t, onDevice("cpu", matchesOneRank)) })
		t.Run(fmt.Sprint("gpu/ranks=", ranks), func(t *testing.T) { job.OnGPU(t, onDevice("gpu", matchesOneRank)) })
	}
	staged := ranktest.Job{Ranks: 3, Define: defineKernels, Options: []collective.Option{collective.WithGPUMode(collective.Staged)}}
	t.Run("staged", func(t *testing.T) { staged.OnGPUProcesses(t, onDevice("gpu", matchesOneRank)) })
}

// A promptDevice runs each update at once, which the simulator would put off until
// the sums are over whether it had to or not.
type promptDevice struct{ device }

func (d promptDevice) combine(z matrix, a float64, x matrix, b float64, y matrix) {
	d.device.combine(z, a, x, b, y)
	d.read(z)
}

func TestUpdatesFollowTheSums(t *testing.T) {
	ranktest.Job{Ranks: 2, Define: defineKernels}.OnGPUProcesses(t, onDevice("gpu", func(ctx context.Context, c *collective.Comm, d device) error {
		return matchesOneRank(ctx, c, promptDevice{d})
	}))
}

func TestMatchesOneRankUnderNCCL(t *testing.T) {
	for ranks := 2; ranks <= 4; ranks++ {
		job := ranktest.Job{Ranks: ranks, Define: defineKernels, Options: []collective.Option{collective.WithGPUCollectives(collective.NCCL)}}
		check := onDevice("gpu", matchesOneRank)
		t.Run(fmt.Sprint("sim/ranks=", ranks), func(t *testing.T) { nccltest.Simulated(t, job, ncclsim.Options{}, check) })
		t.Run(fmt.Sprint("real/ranks=", ranks), func(t *testing.T) { nccltest.Real(t, job).Processes(t, check) })
	}
}

// unsummed keeps one matrix out of communication.
type unsummed struct {
	cpu
	skip matrix
}

func (d unsummed) buffer(m matrix) collective.Buffer {
	if &m.host[0] == &d.skip.host[0] {
		m = d.matrix(m.rows, m.cols)
	}
	return d.cpu.buffer(m)
}

func TestToleranceCatchesMistakes(t *testing.T) {
	mistakes := map[string]func(*trainer){"a gradient 1% too large": func(t *trainer) { t.rate *= 1.01 }}
	for i := range widths[1:] {
		mistakes[fmt.Sprint("no sum for layer ", i)] = func(t *trainer) { t.d = unsummed{skip: t.layers[i].gradient} }
	}
	for name, spoil := range mistakes {
		ranktest.Job{Ranks: 2}.Goroutines(t, func(ctx context.Context, c *collective.Comm) error {
			trainer := newTrainer(c, cpu{}, brief)
			spoil(trainer)
			off, err := distance(ctx, trainer)
			if err == nil && off < 1e6*tolerance {
				err = fmt.Errorf("%s moves the outcome by only %g", name, off)
			}
			return err
		})
	}
}

// The gradient that two ranks sum must be the slope of the loss that they report.
func TestGradientEqualsFiniteDifferences(t *testing.T) {
	check := func(ctx context.Context, c *collective.Comm, d device) error {
		const h, id = 1e-5, batchID(0)
		t := newTrainer(c, d, options{batch: 6}) // at a rate of 0, the weights stay
		if err := errors.Join(t.broadcastWeights(ctx), t.forward(ctx, id), t.descend(ctx)); err != nil {
			return err
		}
		for i, l := range t.layers {
			weights, gradient := d.read(l.weights), d.read(l.gradient)
			for at := len(weights) - 1; at >= 0; at -= 1 + len(weights)/7 { // starts at a bias
				var loss [2]float64
				for side, change := range []float64{-h, h} {
					changed := slices.Clone(weights)
					changed[at] += change
					d.write(l.weights, changed)
					var err error
					if loss[side], err = t.evaluate(ctx, id); err != nil {
						return err
					}
				}
				if slope := (loss[1] - loss[0]) / (2 * h); c.Rank() == root && !(math.Abs(slope-gradient[at]) < 1e-8 && slope != 0) {
					return fmt.Errorf("layer %d, weight %d: the gradient is %g, and the slope %g", i, at, gradient[at], slope)
				}
			}
			d.write(l.weights, weights)
		}
		return d.err()
	}
	job := ranktest.Job{Ranks: 2, Define: defineKernels}
	t.Run("cpu", func(t *testing.T) { job.Goroutines(t, onDevice("cpu", check)) })
	t.Run("gpu", func(t *testing.T) { job.OnGPUProcesses(t, onDevice("gpu", check)) })
}

// A watchedDevice calls after once each gradient has been computed.
type watchedDevice struct {
	device
	after func()
}

func (d watchedDevice) gradient(g, x, delta matrix) {
	d.device.gradient(g, x, delta)
	d.read(g)
	d.after()
}

// Rank 1 joins no sum until rank 0 has computed every gradient.
func TestBackwardPassOverlapsTheSums(t *testing.T) {
	check := func(ctx context.Context, c *collective.Comm, d device) (err error) {
		ctx, cancel := context.WithTimeoutCause(ctx, time.Minute, errors.New("the backward pass waits for a sum"))
		defer cancel()
		computed := 0
		t := newTrainer(c, watchedDevice{d, func() {
			switch computed++; {
			case c.Rank() == 0 && computed == len(widths)-1:
				err = c.Send(ctx, collective.Buffer{}, 1, 0)
			case c.Rank() == 1 && computed == 1:
				_, err = c.Recv(ctx, collective.Buffer{}, 0, 0)
			}
		}}, brief)
		failure := errors.Join(t.broadcastWeights(ctx), t.forward(ctx, 0), t.descend(ctx))
		return errors.Join(failure, err)
	}
	job := ranktest.Job{Ranks: 2, Define: defineKernels}
	t.Run("cpu", func(t *testing.T) { job.Goroutines(t, onDevice("cpu", check)) })
	t.Run("gpu", func(t *testing.T) { job.OnGPUProcesses(t, onDevice("gpu", check)) })
}
