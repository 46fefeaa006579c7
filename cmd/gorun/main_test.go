package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/gorun/internal/bootstrap"
)

// These tests drive the built command.
var gorunPath string

// listenerArg makes the test binary a rank; see listen.
const listenerArg = "listener"

func TestMain(m *testing.M) {
	if slices.Contains(os.Args, listenerArg) {
		listen()
	}
	dir := must(os.MkdirTemp("", "gorun-test-"))
	defer func() { _ = os.RemoveAll(dir) }()
	gorunPath = filepath.Join(dir, "gorun")
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-o", gorunPath, ".").CombinedOutput(); err != nil {
		panic(fmt.Sprintf("building gorun: %v\n%s", err, out))
	}
	// If the tests run under nohup, gorun must not inherit that.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	m.Run()
}

// listen joins the job, prints its process id, and then prints the name of each
// signal that it gets, for ever.
func listen() {
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2)
	must(must(bootstrap.Join()).Exchange(context.Background(), nil))
	fmt.Println(os.Getpid())
	for sig := range signals {
		fmt.Println(unix.SignalName(sig.(syscall.Signal)))
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(err error) { must(0, err) }

// An invocation is one run of gorun.
type invocation struct {
	*exec.Cmd
	t      *testing.T
	stdout io.ReadCloser
	lines  *bufio.Scanner
	stderr strings.Builder
}

func gorun(t *testing.T, args ...string) *invocation {
	return &invocation{Cmd: exec.CommandContext(t.Context(), gorunPath, args...), t: t}
}

func listeners(t *testing.T, ranks string) *invocation {
	return gorun(t, "-n", ranks, must(os.Executable()), listenerArg)
}

func (s *invocation) start() *invocation {
	s.stdout, s.Stderr = must(s.StdoutPipe()), &s.stderr
	s.lines = bufio.NewScanner(s.stdout)
	check(s.Start())
	return s
}

func (s *invocation) read(n int) (lines []string) {
	s.t.Helper()
	for range n {
		if !s.lines.Scan() {
			s.t.Fatalf("output ended after %q: %v, stderr %q", lines, s.Wait(), &s.stderr)
		}
		lines = append(lines, s.lines.Text())
	}
	return lines
}

// expect reads the next lines, which may come in any order.
func (s *invocation) expect(want ...string) *invocation {
	s.t.Helper()
	got := s.read(len(want))
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		s.t.Errorf("%q printed %q, want %q", s.Args[1:], got, want)
	}
	return s
}

// exits waits for gorun, which must print nothing more to stdout. Its stderr must
// hold each of mentions, or be empty if there are none.
func (s *invocation) exits(status int, mentions ...string) {
	s.t.Helper()
	for s.lines.Scan() {
		s.t.Errorf("%q also printed %q", s.Args[1:], s.lines.Text())
	}
	_ = s.Wait() // the status says it all
	stderr := s.stderr.String()
	missing := slices.ContainsFunc(mentions, func(text string) bool { return !strings.Contains(stderr, text) })
	if s.ProcessState.ExitCode() != status || missing || (len(mentions) == 0 && stderr != "") {
		s.t.Errorf("%q: %v, stderr %q; want status %d and %q", s.Args[1:], s.ProcessState, stderr, status, mentions)
	}
}

// awaitState returns once the process is in one of states, as /proc spells them.
// A process that has been reaped is in state Z.
func awaitState(pid, states string) {
	for {
		state := "Z"
		if stat, err := os.ReadFile("/proc/" + pid + "/stat"); err == nil {
			state = strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))[0]
		}
		if strings.Contains(states, state) {
			return
		}
		time.Sleep(time.Millisecond)
	}
}

func (s *invocation) pid() string { return strconv.Itoa(s.Process.Pid) }
