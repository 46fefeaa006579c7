package nccl_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"
	"strconv"
	"testing"
	"time"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/nccl/ncclsim"
	"github.com/gorun-hpc/gorun/internal/nccl/nccltest"
)

// Rank 0 closes while rank 1 stays out of the library, and both get their memory back.
func TestCloseIsLocal(t *testing.T) {
	nccltest.OnNCCL(t, ranks(2), func(ctx context.Context, c *collective.Comm) error {
		for _, comm := range []*collective.Comm{must(c.Dup(ctx)), c} {
			if err := onNCCL(ctx, comm, sum); err != nil {
				return err
			}
			with := measure(c).freeMiB
			// Rank 0 may have closed before rank 1 is out of a barrier.
			var err error
			if c.Rank() == 0 {
				_, err = c.Recv(ctx, collective.Buffer{}, 1, 0)
				err = errors.Join(err, comm.Close(), live(c, 0))
			} else {
				err = errors.Join(c.Send(ctx, collective.Buffer{}, 0, 0), eventually(func() error { return live(c, 0) }))
			}
			without := measure(c).freeMiB
			if report("closing freed %d MiB", without-with); without-with < 8 {
				err = errors.Join(err, fmt.Errorf("%d MiB were free with the communicator, and %d are without it", with, without))
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// NCCL frees memory as it aborts, which may wait for the other Comm's kernels.
func TestCloseDuringACollectiveOfAnotherComm(t *testing.T) {
	nccltest.OnNCCL(t, gated(ranks(2, forced)), func(ctx context.Context, c *collective.Comm) error {
		p, other := newPipeline(c), must(c.Dup(ctx))
		if err := errors.Join(p.warm(ctx), onNCCL(ctx, other, sum)); err != nil {
			return err
		}
		request, err := p.stall(ctx, 1)
		if c.Rank() == 1 {
			time.AfterFunc(50*time.Millisecond, func() { p.setGate(1) })
		}
		return errors.Join(err, other.Close(), p.finish(ctx, request), onNCCL(ctx, c, sum), p.close())
	})
}

// usage is what rounds of communicators must not add to.
type usage struct {
	freeMiB                                           int64
	descriptors, goroutines, goThreads, othersThreads int
}

func measure(c *collective.Comm) usage {
	free, _, err := must(c.GPU()).MemInfo()
	goThreads := pprof.Lookup("threadcreate").Count()
	return usage{
		freeMiB: must(free, err) >> 20, descriptors: len(must(os.ReadDir("/proc/self/fd"))), goroutines: runtime.NumGoroutine(),
		goThreads: goThreads, othersThreads: len(must(os.ReadDir("/proc/self/task"))) - goThreads,
	}
}

// A ledger compares a rank's usage in the last round with that in an early one.
type ledger struct {
	rounds   int
	baseline usage
}

// warmRounds load what stays loaded.
const warmRounds = 2

func (l *ledger) enter(ctx context.Context, c *collective.Comm, round int) error {
	if round != warmRounds && round != warmRounds+l.rounds {
		return nil
	}
	err := c.Barrier(ctx)
	if round == warmRounds {
		l.baseline = measure(c)
		return errors.Join(err, c.Barrier(ctx))
	}
	var now usage
	err = errors.Join(err, eventually(func() error {
		// Go keeps the threads that it has once needed, and a rank opens a peer's bell
		// only when it first has to ring it.
		then := l.baseline
		if now = measure(c); now.freeMiB < then.freeMiB || now.descriptors > then.descriptors+c.Size() ||
			now.goroutines > then.goroutines || now.othersThreads > then.othersThreads || now.goThreads > then.goThreads+runtime.GOMAXPROCS(0)+8 {
			return fmt.Errorf("%d rounds took usage from %+v to %+v", l.rounds, then, now)
		}
		return nil
	}))
	report("%d rounds: from %+v to %+v", l.rounds, l.baseline, now)
	return errors.Join(err, c.Barrier(ctx))
}

// roundsVariable sets the rounds on the real library, where each takes half a second.
const roundsVariable = "GORUN_TEST_NCCL_ROUNDS"

// report prints figures for whoever has set roundsVariable.
func report(format string, args ...any) {
	if os.Getenv(roundsVariable) != "" {
		fmt.Printf(format+"\n", args...)
	}
}

func realRounds() int { return must(strconv.Atoi(cmp.Or(os.Getenv(roundsVariable), "3"))) }

func TestRoundsOfDupStayFlat(t *testing.T) {
	rounds := func(l ledger) func(context.Context, *collective.Comm) error {
		return func(ctx context.Context, c *collective.Comm) error {
			for round, l := 0, l; ; round++ {
				if err := l.enter(ctx, c, round); err != nil || round == warmRounds+l.rounds {
					return err
				}
				dup := must(c.Dup(ctx))
				if err := errors.Join(onNCCL(ctx, dup, sum), dup.Close()); err != nil {
					return err
				}
			}
		}
	}
	t.Run("sim", func(t *testing.T) { nccltest.Simulated(t, ranks(2), ncclsim.Options{}, rounds(ledger{rounds: 100})) })
	t.Run("real", func(t *testing.T) { nccltest.Real(t, ranks(2)).Processes(t, rounds(ledger{rounds: realRounds()})) })
}

func TestRoundsOfInitStayFlat(t *testing.T) {
	body := func(ctx context.Context, c *collective.Comm, l *ledger, round int) error {
		if err := l.enter(ctx, c, round); err != nil {
			return err
		}
		return onNCCL(ctx, c, sum)
	}
	t.Run("sim", func(t *testing.T) {
		// Each round checks that its simulated processes hold nothing afterwards.
		ledgers := [2]ledger{{rounds: 100}, {rounds: 100}}
		for round := range warmRounds + ledgers[0].rounds + 1 {
			nccltest.Simulated(t, ranks(2), ncclsim.Options{}, func(ctx context.Context, c *collective.Comm) error {
				return body(ctx, c, &ledgers[c.Rank()], round)
			})
		}
	})
	t.Run("real", func(t *testing.T) {
		job := nccltest.Real(t, ranks(2))
		output, err := job.Launch(t, func() {
			l := ledger{rounds: realRounds()}
			for round := range warmRounds + l.rounds + 1 {
				c := must(collective.Init(t.Context(), job.Options...))
				if err := errors.Join(body(t.Context(), c, &l, round), c.Close()); err != nil {
					panic(err)
				}
			}
		})
		if t.Log(output); err != nil {
			t.Error(err)
		}
	})
}
