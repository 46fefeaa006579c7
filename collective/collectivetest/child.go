package collectivetest

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/bootstrap"
	"github.com/gorun-hpc/gorun/internal/launch"
)

var errSignalled = errors.New("the ranks are being stopped")

// beRank is RunProcesses in a process that it has started. It ends the test and
// not the process, so that the test's own clean-up runs and coverage is written.
func beRank(t *testing.T, n int, fn func(testing.TB, *collective.Comm), opts []collective.Option) {
	t.Helper()
	world, err := bootstrap.Join()
	if err != nil {
		t.Fatal(err)
	}
	log, err := openJournal(os.Getenv(journalVariable))
	if err != nil {
		t.Fatal(err)
	}
	rank := world.Rank()
	log.record(event{kind: arrived, rank: rank})

	j := newJob(t, log.record)
	terminated := make(chan os.Signal, 1)
	signal.Notify(terminated, syscall.SIGTERM)
	go func() {
		<-terminated
		log.record(event{kind: signalled, rank: rank})
		j.stop(errSignalled, launch.Grace/2)
	}()

	if err := j.runProcess(world.Size(), n, fn, opts); err != nil {
		log.record(event{kind: message, rank: rank, text: err.Error()})
		log.record(event{kind: fatal, rank: rank})
		j.cancel(err)
	}
	if t.Failed() {
		log.record(event{kind: message, rank: rank, text: "the test failed in this process, by a data race or through a t that is not the rank's"})
		log.record(event{kind: failure, rank: rank})
	} else if err := silence(); err != nil {
		t.Fatal(err)
	}
	log.record(event{kind: ended, rank: rank})

	// An exit with a failure has the launcher stop the other ranks. If that is not
	// wanted, wait for them, since the rest of this process may well exit so.
	if j.ctx.Err() != nil {
		t.FailNow()
	}
	_, _ = world.Exchange(j.ctx, nil) // it fails if they have been stopped
	t.SkipNow()
}

func (j *job) runProcess(launched, n int, fn func(testing.TB, *collective.Comm), opts []collective.Option) error {
	if launched != n {
		return fmt.Errorf("came to a call for %d ranks, and not %d: the test must take the same course each time that it runs", n, launched)
	}
	c, err := collective.Init(j.ctx, opts...)
	if err != nil {
		return err
	}
	j.runRank(c, fn)
	return c.Close()
}

// silence discards what this process prints from now on, which is package
// testing's verdict on a test that was cut short.
func silence() error {
	null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return errors.Join(unix.Dup3(int(null.Fd()), unix.Stdout, 0), unix.Dup3(int(null.Fd()), unix.Stderr, 0), null.Close())
}
