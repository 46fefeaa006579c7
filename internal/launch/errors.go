package launch

import (
	"errors"
	"fmt"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/gorun/internal/bootstrap"
)

// RankError reports the rank that a job's failure is put down to.
type RankError struct {
	Rank   int
	Host   string         // empty unless the job has Hosts
	Status int            // as a shell gives it: the exit status, or 128 plus Signal
	Signal syscall.Signal // that killed the rank, or 0
}

func (e *RankError) Error() string {
	who := fmt.Sprint("rank ", e.Rank)
	if e.Host != "" {
		who += " on " + e.Host
	}
	if e.Signal == 0 {
		return fmt.Sprintf("%s exited with status %d", who, e.Status)
	}
	name := unix.SignalName(e.Signal)
	if name == "" {
		return fmt.Sprintf("%s was killed by signal %d", who, int(e.Signal))
	}
	return fmt.Sprintf("%s was killed by %s (%v)", who, name, e.Signal)
}

// ErrNotFound is what a ProgramError matches when there is no such program.
var ErrNotFound = errors.New("not found")

// ProgramError reports a program that is missing or cannot be run.
type ProgramError struct {
	Name string
	Err  error
}

func (e *ProgramError) Error() string { return fmt.Sprintf("cannot run %q: %v", e.Name, e.Err) }
func (e *ProgramError) Unwrap() error { return e.Err }

// Interrupted is a signal that came while there was no rank to give it to.
type Interrupted syscall.Signal

func (sig Interrupted) Error() string {
	return unix.SignalName(syscall.Signal(sig)) + " came before the job had started"
}

// An exit is the end of a rank's process.
type exit struct {
	rank   int
	status syscall.WaitStatus
	blamed int // a peer, or bootstrap.NoPeer
}

func (e exit) failed() bool { return !e.status.Exited() || e.status.ExitStatus() != 0 }

func (e exit) asError(host string) *RankError {
	if e.status.Signaled() {
		return &RankError{Rank: e.rank, Host: host, Status: 128 + int(e.status.Signal()), Signal: e.status.Signal()}
	}
	return &RankError{Rank: e.rank, Host: host, Status: e.status.ExitStatus()}
}

// culprit picks, from failures in the order seen, the one to report. A victim can
// exit before the rank that failed it, so it starts at the first and follows blame
// for as long as that leads to another failure.
func culprit(failures []exit) exit {
	byRank := make(map[int]exit, len(failures))
	for _, e := range failures {
		byRank[e.rank] = e
	}
	current, visited := failures[0], map[int]bool{}
	for current.blamed != bootstrap.NoPeer && !visited[current.rank] {
		visited[current.rank] = true
		if peer, failed := byRank[current.blamed]; failed {
			current = peer
		}
	}
	return current
}
