package bootstrap

import (
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// joined holds the process's connection to its launcher. It is never closed, so
// that a program can build one world after another.
var joined struct {
	sync.Mutex
	job *launchedJob
}

// Join returns this process's Job: its place under gorun, the same on every
// call, or a world of one if it has none of gorun's variables. Once it has joined
// under gorun, the process dies if gorun does.
func Join() (Job, error) {
	joined.Lock()
	defer joined.Unlock()
	if joined.job == nil {
		if !launched() {
			return InProcess(1)[0], nil
		}
		job, err := joinLauncher()
		if err != nil {
			return nil, fmt.Errorf("joining gorun's job: %w", err)
		}
		joined.job = job
	}
	return joined.job, nil
}

func joinLauncher() (*launchedJob, error) {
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
