// Package ucxtest is for tests that need the real UCX.
package ucxtest

import (
	"os"
	"sync"
	"testing"

	"github.com/gorun-hpc/gorun/internal/ucx"
)

var probe = sync.OnceValue(func() error {
	w, err := ucx.Open(ucx.Options{Devices: []string{"lo"}})
	if err == nil {
		w.Close()
	}
	return err
})

// Require skips the test if UCX does not start, or fails it under GORUN_TEST_CLUSTER=1.
func Require(t testing.TB) {
	t.Helper()
	switch err := probe(); {
	case err == nil:
	case os.Getenv("GORUN_TEST_CLUSTER") == "1":
		t.Fatalf("GORUN_TEST_CLUSTER=1, but there is no UCX: %v", err)
	default:
		t.Skipf("there is no UCX: %v", err)
	}
}
