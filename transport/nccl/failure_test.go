package nccl_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/cuda/cudasim"
	"github.com/gorun-hpc/gorun/internal/nccl/ncclsim"
	"github.com/gorun-hpc/gorun/internal/nccl/nccltest"
	"github.com/gorun-hpc/gorun/internal/ranktest"
)

func TestAnAsynchronousErrorFailsAllRanks(t *testing.T) {
	for _, point := range []ncclsim.Point{ncclsim.Connecting, ncclsim.Running} {
		t.Run(string(point), func(t *testing.T) {
			nccltest.Simulated(t, ranks(3), failing(point, 1), func(ctx context.Context, c *collective.Comm) error {
				dup := must(c.Dup(ctx))
				// Freeing a buffer that a queued kernel uses is a fault of the simulator.
				b := must(ranktest.NewRegion(c, ranktest.Device, sum.Type, make([]byte, 400), true))
				err := dup.Allreduce(ctx, b.Buffer, b.Buffer, collective.Sum)
				return errors.Join(ranktest.Expect(err, collective.ErrRevoked, "NCCL failed on rank 1: ncclSystemError: the cable is out"),
					b.Free(), live(c, 0), c.Barrier(ctx))
			})
		})
	}
}

func TestCancellingAbortsTheKernels(t *testing.T) {
	nccltest.OnNCCL(t, gated(ranks(2, forced)), func(ctx context.Context, c *collective.Comm) error {
		p := newPipeline(must(c.Dup(ctx)))
		if err := p.warm(ctx); err != nil {
			return err
		}
		request, err := p.stall(ctx, 1)
		if err := errors.Join(err, c.Barrier(ctx)); err != nil {
			return err
		}
		patience, cancel := context.WithCancel(ctx)
		defer cancel()
		var waiting errgroup.Group
		waiting.Go(func() error {
			err := ranktest.Expect(collective.Waitall(patience, request), collective.ErrRevoked, "canceled")
			// Behind a shut gate there is still a kernel that uses the buffers.
			return errors.Join(err, equal("the gate when the call ended", atomic.LoadUint32(p.gate()), 1))
		})
		if c.Rank() == 0 {
			cancel()
			err = p.device.Sync(p.consumer) // its kernel waits for rank 1's, unless it is aborted
		}
		err = errors.Join(err, c.Barrier(ctx))
		time.Sleep(50 * time.Millisecond) // for rank 1's call to end too soon
		p.setGate(1)
		return errors.Join(err, waiting.Wait(), live(c, 0), p.close(), onNCCL(ctx, c, sum))
	})
}

func TestARankDiesInMidCollective(t *testing.T) {
	const victim, farewell = 1, "survived"
	run := func(t *testing.T, job ranktest.Job, warm bool) {
		output, err := job.Launch(t, func() {
			collective.Main(func(ctx context.Context, c *collective.Comm) error {
				p, idle := newPipeline(c), must(c.Dup(ctx))
				if warm {
					if err := errors.Join(p.warm(ctx), onNCCL(ctx, idle, sum)); err != nil {
						return err
					}
				}
				request, err := p.stall(ctx, victim)
				if err != nil {
					return err
				}
				// The survivors may hear of the death before they are out of this barrier.
				if err := idle.Barrier(ctx); c.Rank() == victim && err == nil {
					os.Exit(0) // as abrupt as a signal, at which gorun would end the others
				}
				err = errors.Join(ranktest.Expect(collective.Waitall(ctx, request), collective.ErrPeerFailed, "rank 1"),
					eventually(func() error { return live(c, 0) }), p.close(), c.Close())
				fmt.Println(farewell)
				return err
			}, job.Options...)
		})
		if err != nil || strings.Count(output, farewell) != job.Ranks-1 {
			t.Errorf("%v\n%s", err, output)
		}
	}
	t.Run("sim", func(t *testing.T) {
		machine := cudasim.NewMachine(cudasim.Options{})
		defineGate(machine)
		driver := ncclsim.Driver{Process: machine.NewProcess(), Network: ncclsim.New(ncclsim.Options{Remote: true})}
		run(t, ranks(3, forced, collective.WithPretendGPUPerRank(true), withDriver(driver)), false)
	})
	t.Run("real", func(t *testing.T) { run(t, nccltest.Real(t, ranks(3, forced)), true) })
}

func TestOutOfMemoryNamesTheCommunicators(t *testing.T) {
	nccltest.Simulated(t, ranks(2), ncclsim.Options{}, func(ctx context.Context, c *collective.Comm) error {
		if err := onNCCL(ctx, c, sum); err != nil {
			return err
		}
		_, err := must(c.GPU()).Alloc(1 << 40)
		holder := fmt.Sprintf("NCCL on rank %d has 1 of at most 4 communicators", c.Rank())
		return errors.Join(ranktest.Expect(err, cuda.ErrOutOfMemory, holder), c.Barrier(ctx))
	})
}
