package launch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"

	"github.com/gorun-hpc/gorun/internal/bootstrap"
)

// Echo is how long after a SIGINT or SIGTERM another counts as the same request.
// The timeout command, for one, signals its child and then its whole group.
const Echo = 250 * time.Millisecond

// killPatience is how many times Grace a host gets to report that SIGKILL has ended
// its ranks. One with much memory on a GPU takes seconds to go.
const killPatience = 5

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
	crew           // of this machine; its exits and watchers serve the remotes too
	seating        seating
	hub            *bootstrap.Hub
	stdout, stderr *sink
	remotes        []*remote

	writeErrors chan error
	losses      chan error // of hosts, one each at most

	phase     phase
	nextPhase <-chan time.Time
	askedAt   time.Time // when SIGINT or SIGTERM was passed on
	forced    bool      // and a second one killed the ranks
	termSent  bool
	failures  []exit // in order, leaving out those that we caused
	cause     error  // why the job was ended, if no rank had failed by then
	lostLate  error  // the first host to be lost once the job was being ended
}

func newSupervisor(job Job, seating seating) *supervisor {
	s := &supervisor{
		seating:     seating,
		hub:         bootstrap.NewHubAcross(seating.machines),
		writeErrors: make(chan error, 2),
		losses:      make(chan error, len(seating.remote)),
	}
	s.crew = crew{job: job, up: s, exits: make(chan exit, len(seating.machines))}
	s.stdout, s.stderr = newSinks(job.Stdout, job.Stderr, s.writeErrors)
	return s
}

func (s *supervisor) connect(rank int) (socket, error) {
	port, err := s.hub.Open(rank)
	if err != nil {
		return socket{}, err
	}
	return socket{port.Socket, port.Environ(socketFD), port.Exited}, nil
}

func (s *supervisor) forward(rank int, which output, r io.Reader) {
	st := &stream{to: s.stdout}
	if which == stderr {
		st.to = s.stderr
	}
	if s.job.TagOutput {
		st.tag = fmt.Sprintf("[%d] ", rank)
	}
	st.forward(r)
}

// supervise returns the job's outcome once all of it is over.
func (s *supervisor) supervise(ctx context.Context) error {
	finished := make(chan struct{})
	go func() {
		s.watchers.Wait()
		s.stderr.endLine() // the caller may have something to say there
		close(finished)
	}()
	cancelled, alive := ctx.Done(), len(s.started)+len(s.seating.machines)-len(s.seating.local)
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
			s.pass(sig)
		case err := <-s.writeErrors:
			s.terminate(err)
		case err := <-s.losses:
			s.lost(err)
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
			if len(s.exits) == 0 && len(s.writeErrors) == 0 && len(s.losses) == 0 {
				return s.outcome()
			}
		}
	}
}

func (s *supervisor) outcome() error {
	err := s.cause
	if len(s.failures) > 0 {
		e := culprit(s.failures)
		if err = e.asError(s.seating.host(e.rank)); s.forced {
			err = fmt.Errorf("%w (a second interrupt made gorun kill the job)", err)
		}
	}
	if s.lostLate != nil {
		return errors.Join(err, s.lostLate)
	}
	return err
}

// lost ends the job because a host has gone. Ranks that have just failed are taken
// for its victims, since they may notice before ssh does.
func (s *supervisor) lost(err error) {
	if s.phase < terminated {
		s.failures = nil
		s.terminate(err)
	} else if s.lostLate == nil {
		s.lostLate = err
	}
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
	switch s.phase {
	case failing:
		s.terminate(nil)
	case terminated:
		s.kill(nil)
	default:
		s.abandonStragglers()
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
	s.phase, s.nextPhase = killed, time.After(killPatience*s.job.grace)
	s.signalAll(syscall.SIGKILL)
}

func (s *supervisor) note(cause error) {
	if s.cause == nil && len(s.failures) == 0 {
		s.cause = cause
	}
}

func (s *supervisor) pass(sig os.Signal) {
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
		s.flushSignals()
		// Only now may the shell take the terminal back from rank 0.
		_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
	}
}

func (s *supervisor) signalAll(sig syscall.Signal) {
	s.termSent = s.termSent || sig == syscall.SIGTERM
	s.signal(sig)
	for _, r := range s.remotes {
		r.signal(sig)
	}
}
