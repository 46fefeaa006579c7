// Package nccltest runs one test on the simulated NCCL and on the real one.
package nccltest

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/cuda/cudatest"
	"github.com/gorun-hpc/gorun/internal/nccl"
	"github.com/gorun-hpc/gorun/internal/nccl/ncclsim"
	"github.com/gorun-hpc/gorun/internal/ranktest"
)

// OnNCCL runs fn in the subtests "sim" and "real".
func OnNCCL(t *testing.T, job ranktest.Job, fn ranktest.Func) {
	t.Run("sim", func(t *testing.T) { Simulated(t, job, ncclsim.Options{}, fn) })
	t.Run("real", func(t *testing.T) { Real(t, job).Processes(t, fn) })
}

// Simulated runs fn with a simulated GPU for each rank, unless job says how many
// there are. It fails the test if a communicator outlives the job.
func Simulated(t *testing.T, job ranktest.Job, options ncclsim.Options, fn ranktest.Func) {
	t.Helper()
	if job.Machine.Devices == 0 {
		job.Machine.Devices, job.Machine.PeerAccess = job.Ranks, true
	}
	network := ncclsim.New(options)
	job.Options = slices.Concat([]collective.Option{network.Install}, job.Options)
	job.Simulated(t, fn)
	// An ID cannot be taken back from a rank that fails before it has used it.
	if ends, ids := network.Live(); ends > 0 || ids > 0 && options.Fault == nil {
		t.Errorf("after Close, NCCL still has %d ends of communicators and %d unused IDs", ends, ids)
	}
}

// Real returns job as it has to be for its processes to use the real NCCL, even on
// one GPU: each passes for a machine, and they talk over loopback. Without a GPU or
// NCCL it skips the test, or fails it if GORUN_TEST_GPU is "require".
func Real(t testing.TB, job ranktest.Job) ranktest.Job {
	t.Helper()
	driver := cudatest.Real(t)
	// Each rank runs the test as far as here too.
	t.Setenv("NCCL_HOSTID", fmt.Sprint("gorun-test-", os.Getpid()))
	t.Setenv("NCCL_SOCKET_IFNAME", "lo")
	t.Setenv("NCCL_IB_DISABLE", "1")
	t.Setenv("NCCL_RAS_ENABLE", "0")
	if _, err := nccl.Open(driver); err != nil && os.Getenv("GORUN_TEST_GPU") == "require" {
		t.Fatalf("GORUN_TEST_GPU=require: %v", err)
	} else if err != nil {
		t.Skip(err)
	}
	job.Options = slices.Concat([]collective.Option{collective.WithPretendGPUPerRank(true)}, job.Options)
	return job
}
