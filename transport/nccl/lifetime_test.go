package nccl_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/nccl/ncclsim"
	"github.com/gorun-hpc/gorun/internal/nccl/nccltest"
	"github.com/gorun-hpc/gorun/internal/ranktest"
)

// Rank 0 closes while rank 1 stays out of the library, and both get their memory back.
func TestCloseIsLocal(t *testing.T) {
	nccltest.OnNCCL(t, ranks(2), func(ctx context.Context, c *collective.Comm) error {
		for _, comm := range []*collective.Comm{must(c.Dup(ctx)), c} {
			if err := onNCCL(ctx, comm, sum); err != nil {
				return err
			}
			with := must(ranktest.Measure(c)).FreeMiB
			// Rank 0 may have closed before rank 1 is out of a barrier.
			var err error
			if c.Rank() == 0 {
				_, err = c.Recv(ctx, collective.Buffer{}, 1, 0)
				err = errors.Join(err, comm.Close(), live(c, 0))
			} else {
				err = errors.Join(c.Send(ctx, collective.Buffer{}, 0, 0), eventually(func() error { return live(c, 0) }))
			}
			without := must(ranktest.Measure(c)).FreeMiB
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
	rounds := func(l ranktest.Ledger) func(context.Context, *collective.Comm) error {
		return func(ctx context.Context, c *collective.Comm) error {
			for round, l := 0, l; ; round++ {
				if err := l.Enter(ctx, c, round); err != nil || round == l.Entries()-1 {
					return err
				}
				dup := must(c.Dup(ctx))
				if err := errors.Join(onNCCL(ctx, dup, sum), dup.Close()); err != nil {
					return err
				}
			}
		}
	}
	t.Run("sim", func(t *testing.T) {
		nccltest.Simulated(t, ranks(2), ncclsim.Options{}, rounds(ranktest.Ledger{Rounds: 100}))
	})
	t.Run("real", func(t *testing.T) {
		nccltest.Real(t, ranks(2)).Processes(t, rounds(ranktest.Ledger{Rounds: realRounds()}))
	})
}

func TestRoundsOfRunAndOfInitStayFlat(t *testing.T) {
	body := func(ctx context.Context, c *collective.Comm, l *ranktest.Ledger, round int) error {
		if err := l.Enter(ctx, c, round); err != nil {
			return err
		}
		return onNCCL(ctx, c, sum)
	}
	t.Run("sim", func(t *testing.T) {
		// Each round checks that its simulated processes hold nothing afterwards.
		ledgers := [2]ranktest.Ledger{{Rounds: 100}, {Rounds: 100}}
		for round := range ledgers[0].Entries() {
			nccltest.Simulated(t, ranks(2), ncclsim.Options{}, func(ctx context.Context, c *collective.Comm) error {
				return body(ctx, c, &ledgers[c.Rank()], round)
			})
		}
	})
	t.Run("real-run", func(t *testing.T) {
		// Goroutines cannot pass for separate machines, so one card takes one rank.
		job, l := nccltest.Real(t, ranks(1, forced)), ranktest.Ledger{Rounds: realRounds()}
		for round := range l.Entries() {
			job.Goroutines(t, func(ctx context.Context, c *collective.Comm) error { return body(ctx, c, &l, round) })
		}
	})
	t.Run("real", func(t *testing.T) {
		job := nccltest.Real(t, ranks(2))
		output, err := job.Launch(t, func() {
			l := ranktest.Ledger{Rounds: realRounds()}
			for round := range l.Entries() {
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
