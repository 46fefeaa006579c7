package launch

import (
	"context"
	"errors"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/gorun-hpc/gorun/internal/bootstrap"
)

// idle is a script that runs until it is killed, and runs its traps promptly.
const idle = `while :; do sleep 0.02 & wait; done`

func TestFailureIsReported(t *testing.T) {
	for script, want := range map[string]RankError{
		`[ $GORUN_RANK != 2 ] || exit 7`:        {Rank: 2, Status: 7},
		`[ $GORUN_RANK != 1 ] || kill -KILL $$`: {Rank: 1, Status: 137, Signal: syscall.SIGKILL},
	} {
		wantFailure(t, Run(t.Context(), shell(3, script)), want)
	}
}

func TestBlameIsFollowed(t *testing.T) {
	wantFailure(t, Run(t.Context(), shell(3, `exec "$0"`).as("chain")), RankError{Rank: 2, Status: 12})
}

func TestCulprit(t *testing.T) {
	const none = bootstrap.NoPeer
	for name, test := range map[string]struct {
		failures []exit
		want     int
	}{
		"no blame":          {[]exit{{rank: 2, blamed: none}, {rank: 0, blamed: 1}, {rank: 1, blamed: none}}, 2},
		"peer did not fail": {[]exit{{rank: 2, blamed: 1}, {rank: 0, blamed: none}}, 2},
		"chain":             {[]exit{{rank: 0, blamed: 2}, {rank: 1, blamed: 3}, {rank: 2, blamed: 1}}, 1},
		"cycle":             {[]exit{{rank: 1, blamed: 0}, {rank: 0, blamed: 1}}, 1},
	} {
		if got := culprit(test.failures).rank; got != test.want {
			t.Errorf("%s: got rank %d, want %d", name, got, test.want)
		}
	}
}

// The test plays the part of rank 0 and of the clock.
func TestSurvivorGetsTermAndIsNotTheCulprit(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	out := make(writes, 8)
	job := shell(2, `trap "echo TERM; exit 9" TERM; echo ready; `+idle)
	job.Stdout = out
	s := newSupervisor(job, must(seat(job)))
	defer s.hub.Close()
	if err := s.start(1, job.Path); err != nil {
		t.Fatal(err)
	}
	<-out
	s.exited(exit{rank: 0, status: 3 << 8, blamed: 1})
	s.nextPhase = time.After(0)
	wantFailure(t, s.supervise(t.Context()), RankError{Rank: 0, Status: 3})
	if len(out) != 1 || <-out != "TERM\n" {
		t.Error("rank 1 did not get one SIGTERM")
	}
}

func TestSurvivorThatIgnoresTermIsKilled(t *testing.T) {
	// Rank 0 fails when its input ends, which is once rank 1 has set its trap.
	job := shell(2, `[ $GORUN_RANK = 1 ] || { read line; exit 3; }; trap "" TERM; echo $$; `+idle)
	stdin := pipeInto(t, &job)
	b := startJob(t.Context(), job.withGrace(soon))
	pid := b.read(t, 1)[0]
	_ = stdin.Close()
	_, err := b.wait()
	wantFailure(t, err, RankError{Rank: 0, Status: 3})
	awaitExit(pid)
}

func TestSecondInterruptKills(t *testing.T) {
	b := startJob(t.Context(), shell(1, `trap "echo TERM" TERM; echo ready; `+idle))
	b.read(t, 1)
	b.signals <- syscall.SIGTERM
	b.read(t, 1)
	time.Sleep(Echo)
	b.signals <- syscall.SIGINT
	_, err := b.wait()
	wantFailure(t, err, RankError{Rank: 0, Status: 137, Signal: syscall.SIGKILL})
}

func TestAnEchoedInterruptDoesNotKill(t *testing.T) {
	b := startJob(t.Context(), shell(1, `trap "sleep 0.1; exit 7" TERM; echo ready; `+idle))
	b.read(t, 1)
	b.signals <- syscall.SIGTERM
	b.signals <- syscall.SIGTERM
	_, err := b.wait()
	wantFailure(t, err, RankError{Rank: 0, Status: 7})
}

func TestContextKillsRanksAndTheirChildren(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	b := startJob(ctx, shell(2, `trap "" TERM; sleep 3600 & echo $!; wait`))
	children := b.read(t, 2)
	cause := errors.New("enough")
	cancel(cause)
	if _, err := b.wait(); !errors.Is(err, cause) {
		t.Errorf("got %v, want the context's cause", err)
	}
	for _, pid := range children {
		awaitExit(pid)
	}
}

func TestContextEndsAJobWhoseOutputIsBlocked(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	b := startJob(ctx, shell(1, `while :; do echo more; done`).withGrace(soon))
	b.read(t, 1)
	cancel()
	if err := <-b.result; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the context's error", err)
	}
}

func TestChildrenDoNotOutliveTheJob(t *testing.T) {
	for _, script := range []string{`sleep 3600 & echo $!`, `sleep 3600 >/dev/null 2>&1 & echo $!`} {
		lines, err := startJob(t.Context(), shell(2, script).withGrace(soon)).wait()
		if err != nil || len(lines) != 2 {
			t.Fatalf("got %q, %v", lines, err)
		}
		for _, pid := range lines {
			awaitExit(pid)
		}
	}
}

func TestChildMayFinishItsOutput(t *testing.T) {
	wantLines(t, shell(1, `(while kill -0 $$; do :; done; echo late) &`), "late")
}
