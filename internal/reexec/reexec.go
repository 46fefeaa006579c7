// Package reexec makes ranks of the running test binary. Each is a new process
// that runs the current test from its start, as far as the call that launched it.
package reexec

import (
	"context"
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gorun-hpc/gorun/internal/launch"
)

// callVariable holds the Call that a process is a rank of.
const callVariable = "GORUN_TEST_CALL"

// These are read before any test can change them.
var (
	launchedBy  = Call(os.Getenv(callVariable))
	startDir, _ = os.Getwd() // without one, ranks start in the current directory
)

// calls counts the Calls of each running test.
var calls = struct {
	sync.Mutex
	of map[*testing.T]int
}{of: map[*testing.T]int{}}

// A Call names a point at which a test launches ranks, the same in every process.
type Call string

// Next returns t's next Call.
func Next(t *testing.T) Call {
	calls.Lock()
	defer calls.Unlock()
	if calls.of[t]++; calls.of[t] == 1 {
		t.Cleanup(func() {
			calls.Lock()
			defer calls.Unlock()
			delete(calls.of, t)
		})
	}
	return Call(fmt.Sprintf("%d %s", calls.of[t], t.Name()))
}

// IsRank reports whether this process is a rank of any Call. If so it must launch none.
func IsRank() bool { return launchedBy != "" }

// LaunchedThis reports whether this process is a rank of c.
func (c Call) LaunchedThis() bool { return c == launchedBy }

// Launch fills in the program of job, and runs it.
func (c Call) Launch(ctx context.Context, job launch.Job) (err error) {
	if job.Path, err = os.Executable(); err != nil {
		return err
	}
	_, test, _ := strings.Cut(string(c), " ")
	job.Dir = startDir
	job.Args = slices.Concat([]string{"-test.run=" + pattern(test)}, job.Args, inherited(os.Args[1:]))
	// The race detector would otherwise sleep for a second before each rank exits.
	job.Env = append(job.Env, callVariable+"="+string(c), "GORACE=atexit_sleep_ms=0 "+os.Getenv("GORACE"))
	return launch.Run(ctx, job)
}

// pattern returns the value of -test.run that selects test.
func pattern(test string) string {
	levels := strings.Split(test, "/")
	for i, level := range levels {
		levels[i] = "^" + regexp.QuoteMeta(level) + "$"
	}
	return strings.Join(levels, "/")
}

// sharedFlags are those of package testing that ranks get too. The rest choose
// tests, or name files that only one process may write.
var sharedFlags = []string{"test.short", "test.fullpath", "test.gocoverdir", "test.artifacts", "test.outputdir"}

// inherited returns the arguments, of those that package flag has parsed, that ranks get too.
func inherited(args []string) (kept []string) {
	for len(args) > 0 {
		name, _, hasValue := strings.Cut(strings.TrimLeft(args[0], "-"), "=")
		f := flag.Lookup(name)
		if f == nil || !strings.HasPrefix(args[0], "-") {
			break
		}
		length := min(2, len(args))
		if b, ok := f.Value.(interface{ IsBoolFlag() bool }); hasValue || ok && b.IsBoolFlag() {
			length = 1
		}
		if !strings.HasPrefix(name, "test.") || slices.Contains(sharedFlags, name) {
			kept = append(kept, args[:length]...)
		}
		args = args[length:]
	}
	return append(kept, args...)
}
