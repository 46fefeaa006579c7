// Package cudatest runs one test on the simulated driver and on the real one.
package cudatest

import (
	"os"
	"testing"

	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/cuda/cudasim"
)

// Real returns the machine's driver. Without a GPU it skips the test, or fails
// it if GORUN_TEST_GPU is "require".
func Real(t testing.TB) cuda.Driver {
	t.Helper()
	mode := os.Getenv("GORUN_TEST_GPU")
	if mode != "" && mode != "require" {
		t.Fatalf(`GORUN_TEST_GPU is %q: want "require" or nothing`, mode)
	}
	driver, err := cuda.System()
	if err != nil && mode == "require" {
		t.Fatalf("GORUN_TEST_GPU=require: %v", err)
	}
	if err != nil {
		t.Skip(err)
	}
	return driver
}

// Machine returns a simulated machine whose faults fail the test when it ends.
func Machine(t testing.TB, options cudasim.Options) *cudasim.Machine {
	m := cudasim.NewMachine(options)
	t.Cleanup(func() {
		for _, fault := range m.Faults() {
			t.Errorf("simulated driver: %v", fault)
		}
	})
	return m
}

// Each runs test as the subtests "sim" and "real". The simulated machine has one
// device; it is passed to each of prepare first, to define the twins of kernels.
func Each(t *testing.T, test func(t *testing.T, d cuda.Driver), prepare ...func(*cudasim.Machine)) {
	t.Helper()
	t.Run("sim", func(t *testing.T) {
		m := Machine(t, cudasim.Options{})
		for _, f := range prepare {
			f(m)
		}
		test(t, m.NewProcess())
	})
	t.Run("real", func(t *testing.T) { test(t, Real(t)) })
}
