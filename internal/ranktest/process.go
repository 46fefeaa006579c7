package ranktest

import (
	"bytes"
	"context"
	"os"
	"strings"
	"testing"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/launch"
	"github.com/gorun-hpc/gorun/internal/reexec"
)

// Processes runs fn in a process for each rank.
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
// In the ranks of a later call it does nothing.
func (j Job) Launch(t *testing.T, main func()) (string, error) {
	t.Helper()
	call := reexec.Next(t)
	if call.LaunchedThis() {
		main()
		os.Exit(0)
	}
	if reexec.IsRank() {
		return "", nil
	}
	ctx, cancel := context.WithTimeout(t.Context(), limit+limit/10)
	defer cancel()
	var output bytes.Buffer
	err := call.Launch(ctx, launch.Job{Ranks: j.Ranks, Stdout: &output, Stderr: &output, TagOutput: true, Bind: true})
	if strings.Contains(output.String(), "] PASS\n") {
		t.Fatalf("the ranks never reached this test:\n%s", &output)
	}
	return output.String(), err
}
