// Package launch runs a program as the ranks of a job on this machine.
package launch

import (
	"cmp"
	"context"
	"io"
	"os"
	"runtime"
	"time"

	"github.com/gorun-hpc/gorun/internal/bootstrap"
	"github.com/gorun-hpc/gorun/internal/errs"
)

// Grace is how long a process gets to end by itself before each step that forces it.
const Grace = time.Second

// Job says what to run.
type Job struct {
	Ranks int
	Path  string   // an executable; without a slash it is looked up in PATH
	Args  []string // without the program's name
	Env   []string // added to this process's environment
	Dir   string   // where the ranks start, if not in this process's directory

	Stdin *os.File // for rank 0 to inherit; nil for none
	// Stdout and Stderr get whole lines, and may be the same writer. Nil discards.
	// If a write fails, the job ends.
	Stdout, Stderr io.Writer
	TagOutput      bool // start each line with its rank

	Bind bool // give each rank its own share of this process's CPUs

	// Signals are passed on to every rank. A second SIGINT or SIGTERM kills the
	// ranks, and SIGTSTP also stops this process.
	Signals <-chan os.Signal

	grace time.Duration // in place of Grace, for tests that must not race against it
}

// Run runs the job and returns when its processes have gone and their output is
// written. The error is a *RankError if a rank failed, and a *ProgramError if the
// program cannot be run.
//
// When ctx ends, Run kills the ranks and returns the cause. After that, or after
// SIGINT or SIGTERM, it waits only twice Grace for a writer that is blocked.
//
// Run installs no signal handler and waits only for processes that it started, so
// calls may overlap.
func Run(ctx context.Context, job Job) error {
	if job.Ranks < 1 || job.Ranks > bootstrap.MaxRanks {
		return errs.Invalidf("%d ranks: want 1 to %d", job.Ranks, bootstrap.MaxRanks)
	}
	executable, err := lookPath(job.Path)
	if err != nil {
		return err
	}
	job.grace = cmp.Or(job.grace, Grace)

	// The kernel kills a rank when the thread that started it ends, and the
	// runtime may end any thread that is not ours.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	s := newSupervisor(job)
	defer s.hub.Close()
	if err := s.startAll(ctx, executable); err != nil {
		s.kill(err)
	}
	return s.supervise(ctx)
}
