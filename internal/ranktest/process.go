package ranktest

import (
	"bytes"
	"context"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/launch"
)

// childVariable holds the name of the test that a process is a rank of.
const childVariable = "RANKTEST_CHILD"

// Processes runs fn in a process for each rank. A test may call it, or Launch, once.
func (j Job) Processes(t *testing.T, fn Func) {
	t.Helper()
	output, err := j.Launch(t, func() {
		collective.Main(func(ctx context.Context, c *collective.Comm) error {
			ctx, cancel := context.WithTimeout(ctx, limit)
			defer cancel()
			return fn(ctx, c)
		}, j.Options...)
	})
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	if output != "" {
		t.Log(output)
	}
}

// Launch starts the test binary again for each rank. Each runs the current test
// as far as this call, then main, and exits. Launch returns what they printed.
func (j Job) Launch(t *testing.T, main func()) (string, error) {
	t.Helper()
	if os.Getenv(childVariable) == t.Name() {
		main()
		os.Exit(0)
	}
	binary, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	levels := strings.Split(t.Name(), "/")
	for i, level := range levels {
		levels[i] = "^" + regexp.QuoteMeta(level) + "$"
	}
	ctx, cancel := context.WithTimeout(t.Context(), limit+limit/10)
	defer cancel()
	var output bytes.Buffer
	err = launch.Run(ctx, launch.Job{
		Ranks: j.Ranks, Path: binary, Args: []string{"-test.run=" + strings.Join(levels, "/")},
		Env:    []string{childVariable + "=" + t.Name(), "GORACE=atexit_sleep_ms=0"},
		Stdout: &output, Stderr: &output, TagOutput: true, Bind: true,
	})
	if strings.Contains(output.String(), "] PASS\n") {
		t.Fatalf("the ranks never reached this test:\n%s", &output)
	}
	return output.String(), err
}
