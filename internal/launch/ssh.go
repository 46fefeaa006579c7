package launch

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/gorun-hpc/gorun/internal/mux"
)

// sshOptions follow the user's own, and of two values ssh takes the first.
var sshOptions = []string{
	"-T", "-x",
	"-o", "BatchMode=yes",
	"-o", "ConnectTimeout=10",
	"-o", "ServerAliveInterval=10",
	"-o", "RemoteCommand=none",
}

// An ssh is the process that connects this machine to one host.
type ssh struct {
	cmd      *exec.Cmd
	in, out  *os.File
	said     tail          // by ssh and by the host, other than through the agent
	loggedIn atomic.Bool   // and so there may be something to clear up on the host
	exited   chan struct{} // closed once cmd.ProcessState is set
}

// startSSH runs script with the sh of host, from a locked thread.
func startSSH(command, host, script string) (*ssh, error) {
	stdin, in, err := os.Pipe()
	if err != nil {
		return nil, explainLimit(err)
	}
	out, stdout, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(explainLimit(err), stdin.Close(), in.Close())
	}
	defer func() { _, _ = stdin.Close(), stdout.Close() }()

	s := &ssh{in: in, out: out, exited: make(chan struct{})}
	s.cmd = exec.Command("/bin/sh", slices.Concat(
		[]string{"-c", "exec " + cmp.Or(command, "ssh") + ` "$@"`, "sh"}, sshOptions,
		[]string{"--", host, "exec sh -c '" + script + "'"})...)
	s.cmd.Stdin, s.cmd.Stdout, s.cmd.Stderr, s.cmd.WaitDelay = stdin, stdout, &s.said, Grace
	// With no terminal, it gets no Ctrl-C, and neither it nor a proxy can ask for a password.
	s.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
	if err := s.cmd.Start(); err != nil {
		return nil, errors.Join(explainLimit(err), in.Close(), out.Close())
	}
	go func() {
		_ = s.cmd.Wait()
		close(s.exited)
	}()
	return s, nil
}

// endsWithin closes ssh's input, at which an agent ends, and waits for it.
func (s *ssh) endsWithin(patience time.Duration) bool {
	_ = s.in.Close()
	select {
	case <-s.exited:
		return true
	case <-time.After(patience):
		return false
	}
}

// hangUp returns when ssh has gone, and ends all calls that use it. It may be repeated.
func (s *ssh) hangUp() {
	if !s.loggedIn.Load() || !s.endsWithin(2*Grace) {
		s.kill()
	}
	<-s.exited
	_, _ = s.in.Close(), s.out.Close()
}

func (s *ssh) kill() {
	if s.cmd.Process.Signal(syscall.Signal(0)) == nil { // or else its id may be someone else's
		_ = syscall.Kill(-s.cmd.Process.Pid, syscall.SIGKILL)
	}
}

// explain returns the cause of err, which came of using the connection.
func (s *ssh) explain(err error) error {
	if errors.Is(err, syscall.EPIPE) { // which callers would take for the end of gorun's own output
		err = mux.ErrEnded
	}
	if errors.Is(err, mux.ErrEnded) && s.endsWithin(2*Grace) {
		err = fmt.Errorf("ssh ended (%v)", s.cmd.ProcessState)
	}
	return fmt.Errorf("%w%s", err, s.said.lines())
}

// A tail keeps the end of what is written to it.
type tail struct {
	mu   sync.Mutex
	text []byte
}

const (
	tailBytes = 2 << 10
	tailLines = 6
)

func (t *tail) Write(b []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, b...)
	t.text = t.text[max(0, len(t.text)-tailBytes):]
	return len(b), nil
}

func (t *tail) clear() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = nil
}

// lines returns the last few, indented to follow a message.
func (t *tail) lines() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	var lines []string
	for line := range bytes.Lines(t.text) {
		if line = bytes.TrimSpace(line); len(line) > 0 {
			lines = append(lines, "\n  "+string(line))
		}
	}
	return strings.Join(lines[max(0, len(lines)-tailLines):], "")
}
