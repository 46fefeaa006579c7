package collective_test

import (
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/cuda/cudasim"
	"github.com/gorun-hpc/gorun/internal/cuda/cudatest"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/ranktest"
	"github.com/gorun-hpc/gorun/transport"
	"github.com/gorun-hpc/gorun/transport/cudaipc"
)

const smallBounce = 2 << 20

// bouncing returns a job that can map nothing but the smallest bounce buffers.
func bouncing(n int, options ...collective.Option) ranktest.Job {
	return ranks(n, append([]collective.Option{
		collective.WithIPCCacheEntries(0), collective.WithBounceBytes(smallBounce), collective.WithNCCLComms(0),
	}, options...)...)
}

func TestBuffersMuchLargerThanTheBounceBuffer(t *testing.T) {
	for n, perRank := range map[int]bool{2: false, 3: true} {
		t.Run(fmt.Sprint(n, "-pretend-gpu-per-rank-", perRank), func(t *testing.T) {
			bouncing(n, collective.WithPretendGPUPerRank(perRank)).OnGPUProcesses(t, func(ctx context.Context, c *collective.Comm) error {
				err := errors.Join(ranktest.Ring(ctx, c, ranktest.Device, ranktest.Device, elem.TypeUint8, 5*large+1),
					ranktest.Sweep(ctx, c, ranktest.Device, 1, 140_001))
				cache := c.Stats().IPCCache
				return errors.Join(err, carriedBy(c, "cudaipc"), equal("mappings made", cache.Misses, 0),
					equal("every collective bounced", cache.Bounces >= int64(4*len(ranktest.Kinds)), true),
					equal("bounce bytes", cache.BounceBytes, smallBounce), c.Close(), equal("after Close", c.Stats().IPCCache.BounceBytes, 0))
			})
		})
	}
}

func TestRanksMayHaveBounceBuffersOfDifferentSizes(t *testing.T) {
	job := bouncing(2, collective.WithTransport(func(ctx context.Context, env transport.Env) (transport.Transport, error) {
		return cudaipc.New(cudaipc.Options{BounceBytes: int64(smallBounce + (1-env.Rank())*(large+1))})(ctx, env)
	}))
	job.Simulated(t, func(ctx context.Context, c *collective.Comm) error {
		call := ranktest.Collective{Kind: transport.ReduceScatter, Type: elem.TypeFloat64, Op: elem.Sum, Count: 100_001, Memory: ranktest.Device}
		return errors.Join(call.Check(ctx, c), ranktest.Ring(ctx, c, ranktest.Device, ranktest.Device, elem.TypeUint8, 2*large), carriedBy(c, "cudaipc"))
	})
}

func TestOneEndWithoutAHandleNeedsNoBounce(t *testing.T) {
	for _, perRank := range []bool{false, true} {
		t.Run(fmt.Sprint("pretend-gpu-per-rank-", perRank), func(t *testing.T) {
			ranks(2, collective.WithPretendGPUPerRank(perRank)).OnGPUProcesses(t, func(ctx context.Context, c *collective.Comm) (err error) {
				for _, pooled := range []int{-1, 0, -1, 1, 0, 1} {
					memory := ranktest.Device
					if c.Rank() == pooled {
						memory = ranktest.Pool
					}
					err = errors.Join(err, ranktest.Ring(ctx, c, memory, memory, elem.TypeUint8, 5000+pooled),
						ranktest.Ring(ctx, c, memory, memory, elem.TypeUint8, 0))
				}
				err = errors.Join(err, equal("bounce bytes", c.Stats().IPCCache.BounceBytes, 0),
					ranktest.Ring(ctx, c, ranktest.Pool, ranktest.Pool, elem.TypeUint8, 5000))
				// With no handle at either end, the sender pushes through its own.
				return errors.Join(err, equal("bounces", c.Stats().IPCCache.Bounces, 1), carriedBy(c, "cudaipc"))
			})
		})
	}
}

func TestMessagesAndCollectivesBounceSideBySide(t *testing.T) {
	bouncing(2, collective.WithPretendGPUPerRank(true)).OnGPUProcesses(t, func(ctx context.Context, c *collective.Comm) error {
		messages := make(chan error)
		go func() { messages <- manyInFlight(ctx, c) }()
		err := errors.Join(ranktest.Sweep(ctx, c, ranktest.Device, 1001), <-messages)
		return errors.Join(err, carriedBy(c, "cudaipc"), equal("bounces", c.Stats().IPCCache.Bounces, int64(160+2*len(ranktest.Kinds))))
	})
}

// crossedAllreduces runs an Allreduce of size bytes on each of n new Comms at
// once. The two ranks start them in opposite orders.
func crossedAllreduces(ctx context.Context, c *collective.Comm, n, size int) (err error) {
	content := func(rank, i int) []byte { return ranktest.Pattern(elem.TypeUint8, size, 2*i+rank) }
	comms, regions, requests := make([]*collective.Comm, n), make([]*ranktest.Region, n), make([]*collective.Request, n)
	for i := range n {
		if comms[i], err = c.Dup(ctx); err == nil {
			regions[i], err = ranktest.NewRegion(c, ranktest.Device, elem.TypeUint8, content(c.Rank(), i), false)
		}
		if err != nil {
			return err
		}
	}
	for i := range n {
		if c.Rank() == 1 {
			i = n - 1 - i
		}
		requests[i] = comms[i].Iallreduce(regions[i].Buffer, regions[i].Buffer, collective.Xor)
	}
	err = collective.Waitall(ctx, requests...)
	for i, r := range regions {
		want := content(0, i)
		subtle.XORBytes(want, want, content(1, i))
		err = errors.Join(err, r.Check(want), r.Free(), comms[i].Close())
	}
	return err
}

func TestCollectivesOfSeveralCommsNeverWaitForTheBounceBuffer(t *testing.T) {
	const comms, size = 3, 2*large + 1
	bouncing(2).OnGPUProcesses(t, func(ctx context.Context, c *collective.Comm) error {
		err := crossedAllreduces(ctx, c, comms, size)
		bounced, staged := c.Stats().IPCCache.Bounces, c.Stats().Transports["staging"].Collective/size
		return errors.Join(err, equal("bounced and staged", bounced+staged, comms),
			crossedAllreduces(ctx, c, 1, size), equal("bounces after one on its own", c.Stats().IPCCache.Bounces, bounced+1))
	})
}

func TestACancelledCollectiveKeepsTheBounceBufferUntilItsCommCloses(t *testing.T) {
	bouncing(2, collective.WithGPUCollectives(collective.CUDAIPC), withSpies).OnGPUProcesses(t, func(ctx context.Context, c *collective.Comm) error {
		doomed, err := c.Dup(ctx)
		if err != nil {
			return err
		}
		b, err := ranktest.NewRegion(c, ranktest.Device, elem.TypeUint8, make([]byte, 16*large), false)
		if err != nil {
			return err
		}
		brief, cancel := context.WithCancel(ctx)
		defer cancel()
		if c.Rank() == 1 {
			spyOf(c).atCopy(3, cancel)
		}
		next := ranktest.Collective{Kind: transport.Allreduce, Type: elem.TypeFloat32, Op: elem.Sum, Count: 1001, Memory: ranktest.Device}
		return errors.Join(ranktest.Expect(doomed.Allreduce(brief, b.Buffer, b.Buffer, collective.Sum), collective.ErrRevoked),
			ranktest.Expect(next.Check(ctx, c), collective.ErrInvalid, "another communicator"),
			doomed.Close(), next.Check(ctx, c), b.Free())
	})
}

// bounceFrom starts a message of many pieces, which rank 0 acts on whoever sends it.
func bounceFrom(c *collective.Comm, sender int) (_ *collective.Request, check func() error, _ error) {
	message := ranktest.Pattern(elem.TypeUint8, 8*large, 1)
	content := message
	if c.Rank() != sender {
		content = make([]byte, len(message))
	}
	r, err := ranktest.NewRegion(c, ranktest.Device, elem.TypeUint8, content, false)
	if err != nil {
		return nil, nil, err
	}
	check = func() error { return errors.Join(r.Check(message), r.Free()) }
	if c.Rank() == sender {
		return c.Isend(r.Buffer, 1-sender, 0), check, nil
	}
	return c.Irecv(r.Buffer, sender, 0), check, nil
}

func TestClosingInMidBounceFinishesTheMessage(t *testing.T) {
	for closer := range 2 {
		t.Run(fmt.Sprint("rank-", closer), func(t *testing.T) {
			bouncing(2, withSpies).OnGPUProcesses(t, func(ctx context.Context, c *collective.Comm) error {
				underWay := make(chan struct{})
				spyOf(c).atCopy(5, func() { close(underWay) })
				request, check, err := bounceFrom(c, closer)
				if err != nil {
					return err
				}
				if c.Rank() == closer {
					return errors.Join(await(ctx, underWay), c.Close(), check())
				}
				return errors.Join(errorOf(request.Wait(ctx)), check())
			})
		})
	}
}

func TestDyingInMidBounceFailsTheOtherEnd(t *testing.T) {
	for victim := range 2 {
		t.Run(fmt.Sprint("real-rank-", victim), func(t *testing.T) {
			cudatest.Real(t)
			job := bouncing(2, withSpies)
			output, err := job.Launch(t, func() {
				collective.Main(func(ctx context.Context, c *collective.Comm) error {
					if c.Rank() == victim {
						spyOf(c).atCopy(9, func() { _ = syscall.Kill(os.Getpid(), syscall.SIGKILL) })
					}
					request, _, err := bounceFrom(c, victim)
					if err != nil {
						return err
					}
					return errorOf(request.Wait(ctx))
				}, job.Options...)
			})
			if want := fmt.Sprint("peer failed: rank ", victim); err == nil || !strings.Contains(output, want) {
				t.Errorf("the job ended with %v, and the survivor did not say %q:\n%s", err, want, output)
			}
		})
	}
}

func TestADeclineSaysWhy(t *testing.T) {
	for name, test := range map[string]struct {
		machine cudasim.Options
		bounce  int64
		memory  ranktest.Memory
		words   []string
	}{
		"no room":        {cudasim.Options{}, 0, ranktest.Device, []string{"on rank 0", "--ipc-cache-entries", "--bounce-bytes is 0"}},
		"no handle":      {cudasim.Options{}, 0, ranktest.Pool, []string{"no IPC handle", "--bounce-bytes is 0"}},
		"no memory":      {cudasim.Options{DeviceBytes: 32 << 20}, 64 << 20, ranktest.Device, []string{"no room for the bounce buffer"}},
		"no peer access": {cudasim.Options{Devices: 2}, smallBounce, ranktest.Device, []string{"no peer access"}},
		"no IPC":         {cudasim.Options{NoIPC: true}, smallBounce, ranktest.Device, []string{"IPC does not reach"}},
	} {
		t.Run(name, func(t *testing.T) {
			job := bouncing(2, collective.WithBounceBytes(test.bounce), collective.WithGPUCollectives(collective.CUDAIPC))
			job.Machine = test.machine
			job.Simulated(t, func(ctx context.Context, c *collective.Comm) error {
				call := ranktest.Collective{Kind: transport.Allreduce, Type: elem.TypeInt32, Op: elem.Sum, Count: 100, Memory: test.memory}
				return errors.Join(ranktest.Expect(call.Check(ctx, c), collective.ErrInvalid, test.words...),
					ranktest.Ring(ctx, c, test.memory, test.memory, elem.TypeUint8, large), carriedBy(c, "staging"))
			})
		})
	}
}

func TestAHopelessOpenIsNotRepeated(t *testing.T) {
	for name, machine := range map[string]cudasim.Options{"no peer access": {Devices: 2}, "no IPC": {NoIPC: true}} {
		t.Run(name, func(t *testing.T) {
			job := ranks(2, collective.WithNCCLComms(0), withSpies)
			job.Machine = machine
			job.Simulated(t, func(ctx context.Context, c *collective.Comm) error {
				err := ranktest.Ring(ctx, c, ranktest.Device, ranktest.Device, elem.TypeUint8, 100)
				before := spyOf(c).sightings().opens
				return errors.Join(err, equal("it has tried", before > 0, true), manyInFlight(ctx, c), ranktest.Sweep(ctx, c, ranktest.Device, 100),
					equal("opens", spyOf(c).sightings().opens, before), carriedBy(c, "staging"))
			})
		})
	}
}
