package launch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// socketFD is the descriptor on which a rank finds the launcher. Shell scripts
// use 3 to 9 for their own redirections, and a wrapper must not replace it.
const socketFD = 10

// An output is one of a rank's two.
type output int

const (
	stdout output = iota
	stderr
)

// A socket is a rank's way to the hub.
type socket struct {
	file    *os.File            // for the rank to inherit as socketFD
	environ []string            // the variables by which it joins
	exited  func() (blamed int) // to call when its process has ended
}

// An uplink is where the ranks of a crew lead: to the supervisor, or to an agent
// that relays them there.
type uplink interface {
	connect(rank int) (socket, error)
	// forward passes r on until it ends.
	forward(rank int, which output, r io.Reader)
}

// A crew starts, watches and signals a job's ranks on this machine. What their
// exits mean for the job is the supervisor's to decide.
type crew struct {
	job      Job
	up       uplink
	exits    chan exit // with room for every rank
	watchers sync.WaitGroup
	started  []*process
}

func (c *crew) signal(sig syscall.Signal) {
	for _, p := range c.started {
		p.signal(sig)
	}
}

// startAll starts ranks, from a locked thread. A child inherits its thread's
// CPU mask, so setting that in turn binds each rank before its first instruction.
func (c *crew) startAll(ctx context.Context, ranks []int, executable string) (err error) {
	var shares [][]int
	if c.job.Bind && len(ranks) > 0 {
		allowed, cpuErr := threadCPUs()
		if cpuErr != nil {
			return cpuErr
		}
		defer func() { err = errors.Join(err, bindThread(allowed)) }()
		shares = share(readCores(os.DirFS(sysCPU), allowed), len(ranks))
	}
	for i, rank := range ranks {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if c.job.Bind {
			if err := bindThread(shares[i]); err != nil {
				return err
			}
		}
		if err := c.start(rank, executable); err != nil {
			return err
		}
	}
	return nil
}

func (c *crew) start(rank int, executable string) (err error) {
	var theirs []*os.File // closed here, whether or not a rank has inherited them
	defer func() {
		if err != nil {
			c.signal(syscall.SIGKILL) // before they all report that this rank has left
		}
		for _, f := range theirs {
			_ = f.Close()
		}
	}()
	failed := func(err error) error { return fmt.Errorf("starting rank %d: %w", rank, explainLimit(err)) }

	socket, err := c.up.connect(rank)
	if err != nil {
		return failed(err)
	}
	theirs = append(theirs, socket.file)
	cmd := &exec.Cmd{
		Path:       executable,
		Args:       append([]string{c.job.Path}, c.job.Args...),
		Env:        slices.Concat(os.Environ(), c.job.Env, socket.environ),
		Dir:        c.job.Dir,
		ExtraFiles: append(make([]*os.File, socketFD-3), socket.file),
		// A group of its own keeps the terminal's signals from reaching a rank
		// twice, and lets us reach its children.
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL},
	}

	p := &process{rank: rank, socket: socket}
	for which, of := range []*io.Writer{stdout: &cmd.Stdout, stderr: &cmd.Stderr} {
		r, w, err := os.Pipe()
		if err != nil {
			return failed(err)
		}
		theirs, *of = append(theirs, w), w
		t := newTap(r)
		p.taps = append(p.taps, t)
		c.watchers.Go(func() { t.drain(func(r io.Reader) { c.up.forward(rank, output(which), r) }) })
	}

	if rank == 0 && c.job.Stdin != nil {
		// A group other than the foreground one is stopped if it reads its
		// controlling terminal. Rank 0 gives up the control and keeps the terminal.
		cmd.Stdin, cmd.SysProcAttr.Noctty = c.job.Stdin, isControllingTerminal(c.job.Stdin)
	}

	if err := cmd.Start(); err != nil {
		if unfit := unfitProgram(c.job.Path, err); unfit != nil {
			return unfit
		}
		return failed(err)
	}
	p.proc = cmd.Process
	c.started = append(c.started, p)
	c.watchers.Go(func() { p.watch(c.exits, c.job.grace) })
	return nil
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
