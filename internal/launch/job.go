// Package launch runs a program as the ranks of a job, on this machine or on
// several. One supervisor decides the job's course. On each other host, an agent that
// it reaches over ssh starts the ranks and relays them.
package launch

import (
	"cmp"
	"context"
	"io"
	"os"
	"runtime"
	"time"
)

// Grace is how long a process gets to end by itself before each step that forces it.
const Grace = time.Second

// Job says what to run.
type Job struct {
	Ranks int      // on this machine, if there are no Hosts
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

	// Hosts get runs of ranks, in order. Those that are not this machine are reached
	// over ssh, where this executable must serve as the agent: see Agent. Their ranks
	// have Env added to the environment of their login, and read Stdin through a pipe.
	Hosts []Host
	SSH   string // a shell's words for the ssh command, if not just ssh
	Copy  bool   // send them this executable and Path, for the length of the job

	// Signals are passed on to every rank. A second SIGINT or SIGTERM kills the
	// ranks, and SIGTSTP also stops this process.
	Signals <-chan os.Signal

	grace             time.Duration // in place of Grace, for tests that must not race against it
	loginLimit, pulse time.Duration // likewise
}

// A Host is a machine of a job.
type Host struct {
	Name  string // as ssh takes it
	Ranks int
}

// Run runs the job and returns when its processes have gone and their output is
// written. The error is a *RankError if a rank failed, and a *ProgramError if the
// program cannot be run. No rank starts until every host is ready.
//
// When ctx ends, Run kills the ranks and returns the cause. After that, or after
// SIGINT or SIGTERM, it waits only twice Grace for a writer that is blocked.
//
// Run installs no signal handler and waits only for processes that it started, so
// calls may overlap.
func Run(ctx context.Context, job Job) error {
	seating, err := seat(job)
	if err != nil {
		return err
	}
	var executable string
	if len(seating.local) > 0 || job.Copy {
		if executable, err = lookPath(job.Path); err != nil {
			return err
		}
	}
	job.grace, job.loginLimit, job.pulse = cmp.Or(job.grace, Grace), cmp.Or(job.loginLimit, loginLimit), cmp.Or(job.pulse, pulse)

	// The kernel kills a rank when the thread that started it ends, and the
	// runtime may end any thread that is not ours.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	s := newSupervisor(job, seating)
	defer s.hub.Close()
	if len(seating.remote) > 0 {
		defer s.hangUpAll()
		if err := s.startRemotes(ctx, executable); err != nil {
			return err
		}
	}
	if err := s.startAll(ctx, seating.local, executable); err != nil {
		s.kill(err)
	}
	return s.supervise(ctx)
}
