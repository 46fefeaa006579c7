package launch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// socketFD is the descriptor on which a rank finds the launcher. Shell scripts
// use 3 to 9 for their own redirections, and a wrapper must not replace it.
const socketFD = 10

// startAll starts the ranks, from a locked thread. A child inherits its thread's
// CPU mask, so setting that in turn binds each rank before its first instruction.
func (s *supervisor) startAll(ctx context.Context, executable string) (err error) {
	var shares [][]int
	if s.job.Bind {
		allowed, cpuErr := threadCPUs()
		if cpuErr != nil {
			return cpuErr
		}
		defer func() { err = errors.Join(err, bindThread(allowed)) }()
		shares = share(readCores(os.DirFS(sysCPU), allowed), s.job.Ranks)
	}
	for rank := range s.job.Ranks {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if s.job.Bind {
			if err := bindThread(shares[rank]); err != nil {
				return err
			}
		}
		if err := s.start(rank, executable); err != nil {
			return err
		}
	}
	return nil
}

func (s *supervisor) start(rank int, executable string) (err error) {
	var theirs []*os.File // closed here, whether or not a rank has inherited them
	defer func() {
		if err != nil {
			s.signalAll(syscall.SIGKILL) // before they all report that this rank has left
		}
		for _, f := range theirs {
			_ = f.Close()
		}
	}()
	failed := func(err error) error { return fmt.Errorf("starting rank %d: %w", rank, explainLimit(err)) }

	port, err := s.hub.Open(rank)
	if err != nil {
		return failed(err)
	}
	theirs = append(theirs, port.Socket)
	cmd := &exec.Cmd{
		Path:       executable,
		Args:       append([]string{s.job.Path}, s.job.Args...),
		Env:        slices.Concat(os.Environ(), s.job.Env, port.Environ(socketFD)),
		Dir:        s.job.Dir,
		ExtraFiles: append(make([]*os.File, socketFD-3), port.Socket),
		// A group of its own keeps the terminal's signals from reaching a rank
		// twice, and lets us reach its children.
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL},
	}

	p := &process{rank: rank, port: port}
	for _, out := range []struct {
		of *io.Writer
		to *sink
	}{{&cmd.Stdout, s.stdout}, {&cmd.Stderr, s.stderr}} {
		r, w, err := os.Pipe()
		if err != nil {
			return failed(err)
		}
		theirs, *out.of = append(theirs, w), w
		st := newStream(r, out.to, s.tag(rank))
		p.streams = append(p.streams, st)
		s.watchers.Go(st.forward)
	}

	if rank == 0 && s.job.Stdin != nil {
		// A group other than the foreground one is stopped if it reads its
		// controlling terminal. Rank 0 gives up the control and keeps the terminal.
		cmd.Stdin, cmd.SysProcAttr.Noctty = s.job.Stdin, isControllingTerminal(s.job.Stdin)
	}

	if err := cmd.Start(); err != nil {
		if unfit := unfitProgram(s.job.Path, err); unfit != nil {
			return unfit
		}
		return failed(err)
	}
	p.proc = cmd.Process
	s.ranks = append(s.ranks, p)
	s.watchers.Go(func() { p.watch(s.exits, s.job.grace) })
	return nil
}

func (s *supervisor) tag(rank int) string {
	if !s.job.TagOutput {
		return ""
	}
	return fmt.Sprintf("[%d] ", rank)
}

func isControllingTerminal(f *os.File) bool {
	owner, err := unix.IoctlGetUint32(int(f.Fd()), unix.TIOCGSID)
	ours, _ := unix.Getsid(0) // cannot fail for this process
	return err == nil && int(owner) == ours
}

// explainLimit adds to err the limit that the user can raise.
func explainLimit(err error) error {
	switch {
	case errors.Is(err, syscall.EMFILE):
		return fmt.Errorf("%w (gorun needs 4 descriptors a rank: raise ulimit -n)", err)
	case errors.Is(err, syscall.EAGAIN):
		return fmt.Errorf("%w (too many processes: raise ulimit -u or the container's limit)", err)
	}
	return err
}
