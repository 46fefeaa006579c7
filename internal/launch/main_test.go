package launch

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/gorun/internal/bootstrap"
)

// With roleVariable set, the test binary is a rank that plays that role.
const roleVariable = "LAUNCH_TEST_ROLE"

const (
	never = time.Hour             // a grace that a test must not see the end of
	soon  = 20 * time.Millisecond // one that it waits out
)

func TestMain(m *testing.M) {
	if slices.Contains(os.Args, AgentArg) {
		playAgent()
	}
	if role := os.Getenv(roleVariable); role != "" {
		if err := roles[role](); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	goleak.VerifyTestMain(m)
}

var roles = map[string]func() error{
	// exchange joins twice, as a program that builds two worlds does.
	"exchange": func() error {
		for range 2 {
			job, err := bootstrap.Join()
			if err != nil {
				return err
			}
			parts, err := job.Exchange(context.Background(), []byte(strconv.Itoa(job.Rank())))
			if err != nil {
				return err
			}
			localRank, localSize := bootstrap.Local(job.Rank(), job.Size(), job.Machine)
			fmt.Printf("%d/%d %s %d\n", localRank, localSize, parts, job.Launcher())
		}
		return nil
	},
	// parent joins, and runs a child that tries to.
	"parent": func() error {
		must(bootstrap.Join())
		child := exec.Command(os.Args[0])
		child.Env, child.Stderr = append(os.Environ(), roleVariable+"=exchange"), os.Stderr
		if child.Run() == nil {
			return errors.New("the child joined")
		}
		return nil
	},
	// chain has rank r blame r+1 and exit with 10+r, once r-1 has gone.
	"chain": func() error {
		job := must(bootstrap.Join())
		pids := must(job.Exchange(context.Background(), []byte(strconv.Itoa(os.Getpid()))))
		if job.Rank() > 0 {
			awaitExit(string(pids[job.Rank()-1]))
		}
		job.Blame(job.Rank() + 1)
		os.Exit(10 + job.Rank())
		return nil
	},
	"cpus": func() error {
		fmt.Println(os.Getenv("GORUN_RANK"), must(threadCPUs()), runtime.NumCPU())
		return nil
	},
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// awaitExit returns once the process, which need not be a child, has ended.
func awaitExit(pid string) {
	fd, err := unix.PidfdOpen(must(strconv.Atoi(pid)), 0)
	if err != nil {
		return // it has been reaped
	}
	defer func() { _ = unix.Close(fd) }()
	for ready := 0; ready <= 0; {
		ready, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, -1)
	}
}

// shell returns a job whose ranks run script, in which $0 is the test binary.
func shell(ranks int, script string) Job {
	return Job{Ranks: ranks, Path: "/bin/sh", Args: []string{"-c", script, must(os.Executable())}, grace: never}
}

func (j Job) as(role string) Job {
	j.Env = []string{roleVariable + "=" + role, "GORACE=atexit_sleep_ms=0"}
	return j
}

func (j Job) withGrace(grace time.Duration) Job {
	j.grace = grace
	return j
}

func capture(t *testing.T, job Job) (stdout, stderr string, err error) {
	var out, errOut bytes.Buffer
	job.Stdout, job.Stderr = &out, &errOut
	err = Run(t.Context(), job)
	return out.String(), errOut.String(), err
}

// wantLines runs a job that must succeed and print these lines, in any order.
func wantLines(t *testing.T, job Job, want ...string) {
	t.Helper()
	stdout, stderr, err := capture(t, job)
	got := strings.Split(strings.TrimSuffix(stdout, "\n"), "\n")
	slices.Sort(got)
	slices.Sort(want)
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v, stderr %q; want %q", got, err, stderr, want)
	}
}

func wantFailure(t *testing.T, err error, want RankError) {
	t.Helper()
	if got, ok := errors.AsType[*RankError](err); !ok || *got != want {
		t.Errorf("got %v, want %v", err, &want)
	}
}

// A background is a running job whose stdout the test reads.
type background struct {
	lines   *bufio.Scanner
	signals chan os.Signal
	result  chan error
}

func startJob(ctx context.Context, job Job) *background {
	r, w := io.Pipe()
	b := &background{bufio.NewScanner(r), make(chan os.Signal), make(chan error, 1)}
	job.Stdout, job.Signals = w, b.signals
	go func() {
		b.result <- Run(ctx, job)
		_ = w.Close()
	}()
	return b
}

func (b *background) read(t *testing.T, n int) (lines []string) {
	t.Helper()
	for range n {
		if !b.lines.Scan() {
			t.Fatalf("the job ended after %q: %v", lines, <-b.result)
		}
		lines = append(lines, b.lines.Text())
	}
	return lines
}

// wait returns the lines not yet read, and the job's outcome.
func (b *background) wait() (lines []string, err error) {
	for b.lines.Scan() {
		lines = append(lines, b.lines.Text())
	}
	return lines, <-b.result
}
