package nccl_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/gpu"
	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/cuda/cudasim"
	"github.com/gorun-hpc/gorun/internal/cuda/cudatest"
	"github.com/gorun-hpc/gorun/internal/elem"
	library "github.com/gorun-hpc/gorun/internal/nccl"
	"github.com/gorun-hpc/gorun/internal/nccl/ncclsim"
	"github.com/gorun-hpc/gorun/internal/nccl/nccltest"
	"github.com/gorun-hpc/gorun/internal/ranktest"
	"github.com/gorun-hpc/gorun/transport"
	"github.com/gorun-hpc/gorun/transport/nccl"
)

// A verdict checks that NCCL declines call for the reason in words.
type verdict func(ctx context.Context, c *collective.Comm, call ranktest.Collective, words ...string) error

// eitherWay runs test with calls that fall back, and with NCCL forced.
func eitherWay(t *testing.T, job ranktest.Job, test func(*testing.T, ranktest.Job, verdict)) {
	t.Run("auto", func(t *testing.T) {
		test(t, job, func(ctx context.Context, c *collective.Comm, call ranktest.Collective, _ ...string) error {
			return offNCCL(ctx, c, call)
		})
	})
	job.Options = append(job.Options, forced)
	t.Run("forced", func(t *testing.T) { test(t, job, refused) })
}

func refused(ctx context.Context, c *collective.Comm, call ranktest.Collective, words ...string) error {
	return ranktest.Expect(call.Check(ctx, c), collective.ErrInvalid, words...)
}

func failing(point ncclsim.Point, victim int) ncclsim.Options {
	return ncclsim.Options{Fault: func(at ncclsim.Point, rank int) error {
		if at == point && rank == victim {
			return fmt.Errorf("%w: the cable is out", library.ErrSystem)
		}
		return nil
	}}
}

func TestGroupsThatCannotUseNCCL(t *testing.T) {
	bareOnRank1 := wrapDriver(func(rank int, d cuda.Driver) cuda.Driver {
		if rank == 1 {
			return d.(ncclsim.Driver).Process
		}
		return d
	})
	twoGPUs := func(options ...collective.Option) ranktest.Job {
		return ranktest.Job{Ranks: 3, Machine: cudasim.Options{Devices: 2}, Options: options}
	}
	for name, test := range map[string]struct {
		job      ranktest.Job
		sim      ncclsim.Options
		blocking string
		unloaded bool
		reason   string
	}{
		"shared GPU": {job: twoGPUs(), unloaded: true, reason: "ranks 0 and 2 share GPU-63756461-7369-6d20-3000-"},
		"no room":    {job: ranks(3, collective.WithNCCLComms(0)), unloaded: true, reason: "--nccl-comms is 0"},
		"blocking":   {job: ranks(3), blocking: "1", unloaded: true, reason: "NCCL_COMM_BLOCKING is 1"},
		"no library": {job: ranks(3, bareOnRank1), reason: "on rank 1: the simulated driver has no NCCL"},
		"old":        {job: ranks(3), sim: ncclsim.Options{Version: 21701}, reason: "NCCL 2.17.1 is older than 2.18.0"},
		"no ID":      {job: ranks(3), sim: failing(ncclsim.Naming, 0), reason: "on rank 0: ncclSystemError: the cable is out"},
		"no join":    {job: ranks(3), sim: failing(ncclsim.Joining, 2), reason: "on rank 2: ncclSystemError: the cable is out"},
		"duplicate":  {job: twoGPUs(collective.WithPretendGPUPerRank(true)), reason: "Duplicate GPU detected"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("NCCL_COMM_BLOCKING", test.blocking)
			eitherWay(t, test.job, func(t *testing.T, job ranktest.Job, declined verdict) {
				nccltest.Simulated(t, job, test.sim, func(ctx context.Context, c *collective.Comm) error {
					err := errors.Join(declined(ctx, c, sum, test.reason), live(c, 0), declined(ctx, c, sum, test.reason))
					if test.unloaded {
						err = errors.Join(err, equal("the version", c.Stats().NCCL.Version, ""))
					}
					return err
				})
			})
		})
	}
}

func TestOneRankFallsBack(t *testing.T) {
	nccltest.Simulated(t, ranks(1), ncclsim.Options{}, func(ctx context.Context, c *collective.Comm) error {
		return errors.Join(offNCCL(ctx, c, sum), equal("the version", c.Stats().NCCL.Version, ""))
	})
}

func TestRealNCCLFailsToStart(t *testing.T) {
	// Rank 0 waits for rank 1 inside NCCL, and has to be got out.
	t.Run("on one rank", func(t *testing.T) {
		nccltest.Real(t, ranks(2, forced)).Processes(t, func(ctx context.Context, c *collective.Comm) error {
			if c.Rank() == 1 {
				t.Setenv("NCCL_SOCKET_IFNAME", "=absent") // in this rank's process only
			}
			return errors.Join(refused(ctx, c, sum, "on rank 1: ", "NCCL's last warning"), live(c, 0))
		})
	})
	t.Run("on a shared GPU", func(t *testing.T) {
		nccltest.Real(t, ranks(2, collective.WithGPUs(0))).Processes(t, func(ctx context.Context, c *collective.Comm) error {
			return errors.Join(os.Unsetenv("NCCL_HOSTID"), offNCCL(ctx, c, sum), live(c, 0),
				equal("the communicators tried", c.Stats().NCCL.Peak, 1))
		})
	})
}

func TestCallsThatNCCLCannotRun(t *testing.T) {
	eitherWay(t, ranks(3), func(t *testing.T, job ranktest.Job, declined verdict) {
		nccltest.Simulated(t, job, ncclsim.Options{}, func(ctx context.Context, c *collective.Comm) error {
			var err error
			for _, test := range []struct {
				typ    elem.Type
				op     elem.Op
				reason string
			}{
				{elem.TypeInt16, elem.Sum, "NCCL has no Sum of int16"},
				{elem.TypeUint16, elem.Max, "NCCL has no Max of uint16"},
				{elem.TypeBool, elem.Or, "NCCL has no Or of bool"},
				{elem.TypeInt32, elem.Xor, "NCCL has no Xor of int32"},
				{elem.TypeComplex64, elem.Prod, "NCCL has no Prod of complex64"},
				{elem.TypeFloat32, elem.Min, "NCCL's Min of float32 would drop a NaN"},
				{elem.TypeBFloat16, elem.Max, "NCCL's Max of bfloat16 would drop a NaN"},
			} {
				call := sum
				call.Type, call.Op = test.typ, test.op
				err = errors.Join(err, declined(ctx, c, call, test.reason))
			}
			exchange := sum
			exchange.Kind, exchange.InPlace = transport.Alltoall, c.Rank() == 1
			return errors.Join(err, declined(ctx, c, exchange, "on rank 1: NCCL has no Alltoall in place"),
				equal("the version", c.Stats().NCCL.Version, ""), onNCCL(ctx, c, sum))
		})
	})
}

func TestCommunicatorsAreCapped(t *testing.T) {
	eitherWay(t, ranks(2, collective.WithNCCLComms(2)), func(t *testing.T, job ranktest.Job, declined verdict) {
		nccltest.OnNCCL(t, job, func(ctx context.Context, c *collective.Comm) error {
			first, second, third := must(c.Dup(ctx)), must(c.Dup(ctx)), must(c.Dup(ctx))
			return errors.Join(
				live(c, 0), onNCCL(ctx, first, sum), onNCCL(ctx, second, sum), live(c, 2),
				declined(ctx, third, sum, "limit of 2", "--nccl-comms"), onNCCL(ctx, first, sum),
				first.Close(), live(c, 1), onNCCL(ctx, third, sum), onNCCL(ctx, second, sum),
				equal("the peak", c.Stats().NCCL.Peak, 2), equal("the limit", c.Stats().NCCL.Limit, 2))
		})
	})
}

// The ranks call two Comms in opposite orders, which NCCL itself would hang on.
func TestBusySlot(t *testing.T) {
	eitherWay(t, ranks(2), func(t *testing.T, job ranktest.Job, declined verdict) {
		nccltest.Simulated(t, job, ncclsim.Options{}, func(ctx context.Context, c *collective.Comm) error {
			other := must(c.Dup(ctx))
			b := must(ranktest.NewRegion(c, ranktest.Device, elem.TypeUint8, []byte{3}, true))
			err := onNCCL(ctx, c, sum)
			var request *collective.Request
			if c.Rank() == 1 {
				request = c.Iallreduce(b.Buffer, b.Buffer, collective.Sum)
			}
			err = errors.Join(err, declined(ctx, other, sum, "on rank 1: NCCL is busy"), other.Barrier(ctx))
			if c.Rank() == 0 {
				request = c.Iallreduce(b.Buffer, b.Buffer, collective.Sum)
			}
			return errors.Join(err, collective.Waitall(ctx, request), b.Check([]byte{6}), onNCCL(ctx, other, sum))
		})
	})
}

// A spy keeps the last call that it was given.
type spy struct {
	*nccl.Transport
	last transport.Call
}

func (s *spy) Start(call *transport.Call) transport.Task {
	if call.Device {
		s.last = *call
	}
	return s.Transport.Start(call)
}

func TestALastingVerdictIsFree(t *testing.T) {
	var spies [2]spy
	job := ranks(len(spies), collective.WithTransport(func(ctx context.Context, env transport.Env) (transport.Transport, error) {
		s := &spies[env.Rank()]
		s.Transport = must(nccl.New(nccl.Options{Communicators: 1})(ctx, env)).(*nccl.Transport)
		return s, nil
	}))
	job.Simulated(t, sum.Check)

	var err error
	allocations := testing.AllocsPerRun(100, func() { _, err = spies[0].Transport.Start(&spies[0].last).Poll() })
	if err := errors.Join(ranktest.Expect(err, transport.ErrDeclined, "share"), equal("allocations", allocations, 0)); err != nil {
		t.Error(err)
	}
}

func TestHostCallsLeaveTheDriverAlone(t *testing.T) {
	processes := ranks(2).Simulated(t, func(ctx context.Context, c *collective.Comm) error {
		return errors.Join(ranktest.Sweep(ctx, c, ranktest.Heap, 10), equal("the stats", c.Stats().NCCL, nccl.Stats{Limit: 4}))
	})
	if contexts := processes[0].Contexts(); len(contexts) > 0 {
		t.Errorf("rank 0 has contexts on the GPUs %v", contexts)
	}
}

func TestGoroutinesKeepPoolAndVMMMemoryFromNCCL(t *testing.T) {
	machine := cudatest.Machine(t, cudasim.Options{Devices: 2, PeerAccess: true})
	driver := ncclsim.Driver{Process: machine.NewProcess(), Network: ncclsim.New(ncclsim.Options{})}
	ranks(2, withDriver(driver)).Goroutines(t, func(ctx context.Context, c *collective.Comm) error {
		b := must(ranktest.NewRegion(c, ranktest.Device, elem.TypeUint8, []byte{1}, true)).Buffer
		if d := (*cuda.Device)(must(c.GPU())); c.Rank() == 1 {
			b = collective.Device[byte](gpu.Ptr(must(driver.AllocAsync(d.Context(), 1, 0))), 1)
		}
		return errors.Join(c.Broadcast(ctx, b, 0), equal("bytes on NCCL", carried(c), 0), onNCCL(ctx, c, sum))
	})
}
