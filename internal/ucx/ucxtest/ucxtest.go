// Package ucxtest is for tests that need the real UCX.
package ucxtest

import (
	"os"
	"sync"
	"testing"

	"github.com/gorun-hpc/gorun/internal/ucx"
)

var probe, probeCUDA = prober(false), prober(true)

func prober(withCUDA bool) func() error {
	return sync.OnceValue(func() error {
		w, err := ucx.Open(ucx.Options{Devices: []string{"lo"}, CUDA: withCUDA})
		if err != nil {
			return err
		}
		defer w.Close()
		if withCUDA {
			return w.UseCUDA(0)
		}
		return nil
	})
}

// Require skips the test if UCX does not start, or fails it under GORUN_TEST_CLUSTER=1.
func Require(t testing.TB) {
	t.Helper()
	require(t, "UCX", probe())
}

// RequireCUDA is Require for a UCX that takes device memory, which not every build does.
func RequireCUDA(t testing.TB) {
	t.Helper()
	require(t, "UCX for device memory", probeCUDA())
}

func require(t testing.TB, what string, err error) {
	t.Helper()
	switch {
	case err == nil:
	case os.Getenv("GORUN_TEST_CLUSTER") == "1":
		t.Fatalf("GORUN_TEST_CLUSTER=1, but there is no %s: %v", what, err)
	default:
		t.Skipf("there is no %s: %v", what, err)
	}
}
