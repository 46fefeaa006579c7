package launch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	"github.com/gorun-hpc/gorun/internal/bootstrap"
)

// startRemotes starts the ranks of all other hosts, from a locked thread, or of none.
func (s *supervisor) startRemotes(ctx context.Context, executable string) error {
	dir, err := filepath.Abs(s.job.Dir)
	if err != nil {
		return fmt.Errorf("finding the working directory: %w", err)
	}
	job, prepared := s.job, make(chan error, len(s.seating.remote))
	for _, party := range s.seating.remote {
		r, err := dial(job, party)
		if err != nil {
			return err
		}
		s.remotes = append(s.remotes, r)
		p := plan{Path: job.Path, Dir: dir, Args: job.Args, Env: job.Env, Bind: job.Bind, Copy: job.Copy, Grace: job.grace, Pulse: job.pulse}
		for _, rank := range r.ranks {
			p.Seats = append(p.Seats, s.hub.Seat(rank))
		}
		go func() { prepared <- r.blame(r.prepare(job, p, executable)) }()
	}
	if err := s.awaitRemotes(ctx, prepared); err != nil {
		return err
	}
	for _, r := range s.remotes {
		s.startRemote(r)
	}
	return nil
}

func (s *supervisor) awaitRemotes(ctx context.Context, prepared <-chan error) error {
	for waiting := len(s.remotes); waiting > 0; {
		select {
		case err := <-prepared:
			if waiting--; err != nil {
				return err
			}
		case <-ctx.Done():
			return context.Cause(ctx)
		case sig := <-s.job.Signals:
			switch sig {
			case nil:
				s.job.Signals = nil
			case syscall.SIGTSTP:
				_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
			case syscall.SIGCONT:
			default:
				return Interrupted(sig.(syscall.Signal))
			}
		}
	}
	return nil
}

func (s *supervisor) startRemote(r *remote) {
	var ports []*bootstrap.Port
	for i, rank := range r.ranks {
		ports = append(ports, s.hub.Serve(rank, r.session.Stream(hubStream(i))))
		for _, which := range []output{stdout, stderr} {
			s.watchers.Go(func() { s.forward(rank, which, r.session.Stream(outputStream(i, which))) })
		}
	}
	if r.ranks[0] == 0 {
		go r.feed(s.job.Stdin)
	}
	go r.obey()
	go r.checkPulse(s.job.pulse)
	s.watchers.Go(func() { r.follow(ports, s.exits, s.losses) })
}

// flushSignals returns when ssh has the signals that were queued, or has had its time.
func (s *supervisor) flushSignals() {
	patience, cancel := context.WithTimeout(context.Background(), s.job.grace)
	defer cancel()
	for _, r := range s.remotes {
		flushed := make(chan struct{})
		r.enqueue(func() { close(flushed) })
		select {
		case <-flushed:
		case <-r.over:
		case <-patience.Done():
		}
	}
}

// abandonStragglers gives up the hosts that still have ranks.
func (s *supervisor) abandonStragglers() {
	for _, r := range s.remotes {
		if r.running.Load() > 0 {
			r.abandon(errors.New("it has not reported the end of its ranks, which may still run"))
		}
	}
}

func (s *supervisor) hangUpAll() {
	var all sync.WaitGroup
	for _, r := range s.remotes {
		all.Go(r.ssh.hangUp)
	}
	all.Wait()
}
