package launch

import (
	"context"
	"fmt"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/gorun-hpc/gorun/internal/bootstrap"
)

// Echo is how long after a SIGINT or SIGTERM another counts as the same request.
// The timeout command, for one, signals its child and then its whole group.
const Echo = 250 * time.Millisecond

// A phase is how far a job is on its way to a forced end. Phases only advance.
type phase int

const (
	running    phase = iota
	failing          // a rank has failed; the others may notice and say so
	terminated       // SIGTERM has gone out
	killed           // SIGKILL has gone out
)

// A supervisor sees one job through. Its fields belong to the goroutine in Run;
// those that watch the ranks only send on its channels.
type supervisor struct {
	job            Job
	hub            *bootstrap.Hub
	stdout, stderr *sink
	ranks          []*process

	exits       chan exit
	writeErrors chan error
	watchers    sync.WaitGroup

	phase     phase
	nextPhase <-chan time.Time
	askedAt   time.Time // when SIGINT or SIGTERM was passed on
	forced    bool      // and a second one killed the ranks
	termSent  bool
	failures  []exit // in order, leaving out those that we caused
	cause     error  // why the job was ended, if no rank had failed by then
}

func newSupervisor(job Job) *supervisor {
	s := &supervisor{
		job:         job,
		hub:         bootstrap.NewHub(job.Ranks),
		exits:       make(chan exit, job.Ranks),
		writeErrors: make(chan error, 2),
	}
	s.stdout, s.stderr = newSinks(job.Stdout, job.Stderr, s.writeErrors)
	return s
}

// supervise returns the job's outcome once all of it is over.
func (s *supervisor) supervise(ctx context.Context) error {
	finished := make(chan struct{})
	go func() {
		s.watchers.Wait()
		s.stderr.endLine() // the caller may have something to say there
		close(finished)
	}()
	cancelled, alive := ctx.Done(), len(s.ranks)
	var giveUp <-chan time.Time
	for {
		if alive == 0 && giveUp == nil && (!s.askedAt.IsZero() || ctx.Err() != nil) {
			giveUp = time.After(2 * s.job.grace) // the first is for the ranks' children
		}
		select {
		case e := <-s.exits:
			alive--
			s.exited(e)
		case sig := <-s.job.Signals:
			s.forward(sig)
		case err := <-s.writeErrors:
			s.terminate(err)
		case <-cancelled:
			cancelled = nil
			s.kill(context.Cause(ctx))
		case <-s.nextPhase:
			s.escalate()
		case <-giveUp:
			s.stdout.abandon()
			s.stderr.abandon()
			s.note(errOutputAbandoned)
			return s.outcome()
		case <-finished:
			if len(s.exits) == 0 && len(s.writeErrors) == 0 {
				return s.outcome()
			}
		}
	}
}

func (s *supervisor) outcome() error {
	if len(s.failures) == 0 {
		return s.cause
	}
	err := culprit(s.failures).asError()
	if s.forced {
		return fmt.Errorf("%w (a second interrupt made gorun kill the job)", err)
	}
	return err
}

func (s *supervisor) exited(e exit) {
	if !e.failed() || s.cause != nil || (s.phase >= terminated && len(s.failures) > 0) {
		return
	}
	s.failures = append(s.failures, e)
	if s.phase == running {
		s.phase, s.nextPhase = failing, time.After(s.job.grace)
	}
}

func (s *supervisor) escalate() {
	if s.phase == failing {
		s.terminate(nil)
	} else {
		s.kill(nil)
	}
}

func (s *supervisor) terminate(cause error) {
	s.note(cause)
	if s.phase >= terminated {
		return
	}
	s.phase, s.nextPhase = terminated, time.After(s.job.grace)
	if !s.termSent { // many programs take a second one as "skip the clean-up"
		s.signalAll(syscall.SIGTERM)
	}
}

func (s *supervisor) kill(cause error) {
	s.note(cause)
	s.phase, s.nextPhase = killed, nil
	s.signalAll(syscall.SIGKILL)
}

func (s *supervisor) note(cause error) {
	if s.cause == nil && len(s.failures) == 0 {
		s.cause = cause
	}
}

func (s *supervisor) forward(sig os.Signal) {
	number, ok := sig.(syscall.Signal)
	if !ok { // Signals is closed
		s.job.Signals = nil
		return
	}
	if number == syscall.SIGINT || number == syscall.SIGTERM {
		if !s.askedAt.IsZero() {
			if time.Since(s.askedAt) >= Echo {
				s.forced = true
				s.kill(nil)
			}
			return
		}
		s.askedAt = time.Now()
	}
	s.signalAll(number)
	if number == syscall.SIGTSTP {
		// Only now may the shell take the terminal back from rank 0.
		_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
	}
}

func (s *supervisor) signalAll(sig syscall.Signal) {
	s.termSent = s.termSent || sig == syscall.SIGTERM
	for _, p := range s.ranks {
		p.signal(sig)
	}
}
