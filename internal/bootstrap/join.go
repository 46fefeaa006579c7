package bootstrap

import (
	"context"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/gorun/internal/reach"
)

// joined holds the process's connection to its Hub. It is never closed, so that a
// program can build one world after another.
var joined struct {
	sync.Mutex
	job Job
}

// Join is JoinWithin with no limits of the caller's.
func Join() (Job, error) { return JoinWithin(context.Background(), reach.Scope{}) }

// JoinWithin returns this process's Job: its place under gorun or another launcher,
// the same on every call, or a world of one if there is none. Once it has joined
// under gorun, the process dies if gorun does. Under another launcher the first call
// waits for all ranks, and a rank 0 that has a choice of addresses keeps to scope.
func JoinWithin(ctx context.Context, scope reach.Scope) (Job, error) {
	joined.Lock()
	defer joined.Unlock()
	if joined.job != nil {
		return joined.job, nil
	}
	l, err := findLauncher()
	if err != nil {
		return nil, err
	}
	switch l.name {
	case underNone:
		return InProcess(1)[0], nil
	case underGorun:
		job, err := joinGorun()
		if err != nil {
			return nil, fmt.Errorf("joining gorun's job: %w", err)
		}
		joined.job = job
		return job, nil
	}
	s, err := l.summon()
	if err != nil {
		return nil, fmt.Errorf("joining the %s job: %w", l.name, err)
	}
	if s.size == 1 {
		return InProcess(1)[0], nil
	}
	job, err := s.answer(ctx, scope)
	if err != nil {
		return nil, fmt.Errorf("joining the %s job as rank %d of %d: %w", l.name, s.rank, s.size, err)
	}
	joined.job = job
	return job, nil
}

func joinGorun() (*launchedJob, error) {
	p, err := placeFromEnv()
	if err != nil {
		return nil, err
	}
	inherited, err := socketFromEnv()
	if err != nil {
		return nil, err
	}
	unix.CloseOnExec(inherited)
	// Working on a copy lets a Join that fails be repeated with the same result.
	fd, err := unix.FcntlInt(uintptr(inherited), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("fcntl", err)
	}
	return connect(fd, p, die)
}

// die stands in for the signal that the kernel sends a rank when gorun dies,
// which a program under a wrapper script does not inherit.
func die() { _ = unix.Kill(os.Getpid(), unix.SIGKILL) }
