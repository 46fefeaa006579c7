package programs

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/gpu"
	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/cuda/cudatest"
)

// patience is how long one step may take before it counts as hung.
const patience = time.Minute

// A thread is one goroutine of a rank, and what it owns.
type thread struct {
	program *Program
	world   *collective.Comm
	comms   map[*group]*collective.Comm
	device  *gpu.Device
	dawdler *cudatest.Dawdler
	stream  gpu.Stream
	spare   []allocation
	flights []flight
}

// A member is a thread as it takes a step.
type member struct {
	*thread
	ctx  context.Context
	step step
	comm *collective.Comm
	rank int // in comm
}

// Run is the body of a rank. world has p.Ranks ranks.
func (p *Program) Run(ctx context.Context, world *collective.Comm) (err error) {
	t := &thread{program: p, world: world, comms: map[*group]*collective.Comm{p.world: world}}
	if p.traits.GPU {
		if t.device, err = world.GPU(); err != nil {
			return err
		}
	}
	if p.traits.Dawdles {
		device := (*cuda.Device)(t.device)
		if t.dawdler, err = cudatest.NewDawdler(device.Driver(), device.Context()); err != nil {
			return err
		}
	}
	if err := t.run(ctx, p.steps); err != nil || t.dawdler == nil {
		return err
	}
	return t.dawdler.Close()
}

func (t *thread) run(ctx context.Context, steps []step) (err error) {
	if t.device != nil {
		if t.stream, err = t.device.NewStream(); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, t.device.DestroyStream(t.stream)) }()
	}
	for _, s := range steps {
		if comm := t.comms[s.on]; comm != nil {
			if err := (member{t, ctx, s, comm, comm.Rank()}).take(); err != nil {
				return err
			}
		}
	}
	for _, a := range t.spare {
		err = errors.Join(err, a.free())
	}
	return err
}

func (m member) take() error {
	if _, waitsForSteps := m.step.action.(*fork); waitsForSteps {
		return m.step.perform(m)
	}
	ctx, cancel := context.WithTimeoutCause(m.ctx, patience, fmt.Errorf("the step hung for %v", patience))
	defer cancel()
	deaf := time.AfterFunc(patience+patience/2, func() { panic(m.blame(errors.New("the step hangs, and ignores its context"))) })
	defer deaf.Stop()
	limited := m
	limited.ctx = ctx
	return m.blame(m.step.perform(limited))
}

// blame adds to an error where it happened.
func (m member) blame(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w\n  in step %d of seed %d, as rank %d of %v: %v", err, m.step.number, m.program.Seed, m.rank, m.step.on, m.step.action)
}

// outcome returns an error unless got matches want, which may be nil.
func outcome(got, want error) error {
	switch {
	case errors.Is(got, want):
		return nil
	case want == nil:
		return got
	default:
		return fmt.Errorf("the error is %q, want %q", fmt.Sprint(got), want.Error())
	}
}
