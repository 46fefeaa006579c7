package collective_test

import (
	"context"
	"errors"
	"math"
	"testing"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/gpu"
	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/ranktest"
	"github.com/gorun-hpc/gorun/internal/setup"
	"github.com/gorun-hpc/gorun/transport"
)

func invalid(err error, words ...string) error {
	return ranktest.Expect(err, collective.ErrInvalid, words...)
}

func TestInvalidMessages(t *testing.T) {
	ranks(2).Goroutines(t, func(ctx context.Context, c *collective.Comm) error {
		b := collective.Slice(make([]float64, 4))
		return errors.Join(
			invalid(c.Send(ctx, b, 2, 0), "Send", "rank 2 is not in 0 to 1"),
			invalid(c.Send(ctx, b, -1, 0), "Send", "rank -1"),
			invalid(c.Send(ctx, b, collective.AnySource, 0), "Send", "rank AnySource"),
			invalid(c.Send(ctx, b, 0, collective.AnyTag), "Send", "tag AnyTag is not"),
			invalid(c.Send(ctx, b, 0, collective.MaxTag+1), "Send", "tag 2147483648 is not"),
			invalid(errorOf(c.Recv(ctx, b, -1, 0)), "Recv", "rank -1"),
			invalid(errorOf(c.Recv(ctx, b, collective.AnyTag, 0)), "Recv", "rank AnyTag"),
			invalid(errorOf(c.Recv(ctx, b, 0, -1)), "Recv", "tag -1 is not"),
			invalid(errorOf(c.Isend(b, 9, 0).Wait(ctx)), "Isend", "rank 9"),
			invalid(collective.Waitall(ctx, c.Irecv(b, 9, 0), c.Irecv(b, 8, 0)), "Irecv", "rank 9", "rank 8"),
			invalid(c.Send(ctx, b.Sub(2, 5), 0, 0), "Send", "Sub(2, 5) of 4"),
			invalid(c.Send(ctx, b.Sub(3, 2).Sub(0, 0), collective.ProcNull, 0), "Sub(3, 2)"),
			invalid(c.Send(ctx, collective.Value[int](nil), 0, 0), "nil pointer"),
			invalid(c.Send(ctx, collective.Device[int](0, 3), 0, 0), "null pointer"),
			invalid(c.Send(ctx, collective.Device[int](256, -3), 0, 0), "length of -3"),
			invalid(c.Send(ctx, collective.Device[int](256, math.MaxInt/4), 0, 0), "length of 2305843009213693951"),
			invalid(c.Send(ctx, collective.Device[int](260, 1), 0, 0), "0x104", "aligned for int64"),
			c.Barrier(ctx),
		)
	})
}

func TestWaitallDoesNotWaitForEverBesideARefusedRequest(t *testing.T) {
	ranks(2).Goroutines(t, func(ctx context.Context, c *collective.Comm) error {
		peer, mine, got := 1-c.Rank(), 5, 0
		good := c.Irecv(collective.Value(&got), peer, 1)
		sendErr := c.Send(ctx, collective.Value(&mine), peer, 1)
		err := collective.Waitall(ctx, c.Irecv(nothing, peer, 0), c.Isend(nothing, peer, -1), good)
		return errors.Join(sendErr, invalid(err, "tag -1 is not"), ctx.Err(), errorOf(good.Wait(ctx)), equal("the good message", got, 5))
	})
}

func TestInvalidCollectivesOnAllRanks(t *testing.T) {
	ranks(3).Goroutines(t, func(ctx context.Context, c *collective.Comm) error {
		data := make([]float64, 20)
		b, own := collective.Slice(data), c.Rank()
		complexes, bools := collective.Slice(make([]complex64, 1)), collective.Slice(make([]bool, 1))
		return errors.Join(
			invalid(c.Broadcast(ctx, b, 3), "Broadcast", "root 3 is not in 0 to 2"),
			invalid(c.Reduce(ctx, b, b, collective.Sum, -1), "Reduce", "root -1"),
			invalid(c.Gather(ctx, b, b, collective.AnySource), "Gather", "root AnySource"),
			invalid(c.Scatter(ctx, b, b, 1<<32), "Scatter", "root 4294967296"),
			invalid(c.Allreduce(ctx, b.Sub(0, 4), b.Sub(4, 7), collective.Sum), "Allreduce", "recv has 3 elements, and send has 4"),
			invalid(c.Allreduce(ctx, b.Sub(0, 4), nothing, collective.Sum), "recv has 0 elements"),
			invalid(c.Allreduce(ctx, b.Sub(0, 4), b.Sub(3, 7), collective.Sum), "overlap"),
			invalid(c.Allreduce(ctx, b.Sub(3, 7), b.Sub(0, 4), collective.Sum), "overlap"),
			invalid(c.Allreduce(ctx, b.Sub(0, 1), complexes, collective.Sum), "send holds float64 and recv holds complex64"),
			invalid(c.Allreduce(ctx, b, b.Sub(0, 21), collective.Sum), "Sub(0, 21)"),
			invalid(c.Allreduce(ctx, complexes, complexes, collective.Min), "Min cannot reduce complex64"),
			invalid(c.Allreduce(ctx, bools, bools, collective.Sum), "Sum cannot reduce bool"),
			invalid(c.Allreduce(ctx, b, b, collective.Xor), "Xor cannot reduce float64"),
			invalid(c.Allreduce(ctx, b, b, collective.Op{}), "zero Op"),
			invalid(c.Allreduce(ctx, b.Sub(0, 1), collective.Device[float64](256, 1), collective.Sum), "on the GPU and the other is not"),
			invalid(c.Gather(ctx, b.Sub(0, 2), b.Sub(10, 15), own), "Gather", "recv has 5 elements, and not 2 for each of 3 ranks"),
			invalid(c.Gather(ctx, b.Sub(1, 3), b.Sub(0, 6), own), "overlap"),
			invalid(c.Scatter(ctx, b.Sub(0, 7), b.Sub(10, 12), own), "Scatter", "send has 7 elements, and not 2 for each"),
			invalid(c.Allgather(ctx, b.Sub(0, 2), b.Sub(10, 15)), "Allgather", "recv has 5 elements, and not 2 for each"),
			invalid(c.ReduceScatter(ctx, b.Sub(0, 7), b.Sub(10, 12), collective.Sum), "ReduceScatter", "send has 7 elements, and not 2 for each"),
			invalid(c.ReduceScatter(ctx, b.Sub(0, 6), b.Sub(1, 3), collective.Sum), "overlap"),
			invalid(c.Alltoall(ctx, b.Sub(0, 7), b.Sub(10, 17)), "Alltoall", "7 elements, which do not make 3 equal blocks"),
			invalid(c.Alltoall(ctx, b.Sub(0, 6), b.Sub(10, 13)), "recv has 3 elements, and send has 6"),
			invalid(c.Alltoall(ctx, b.Sub(0, 6), b.Sub(2, 8)), "overlap"),
			invalid(errorOf(c.IreduceScatter(b, b, collective.Sum).Wait(ctx)), "IreduceScatter: ", "send has 20"),
			invalid(c.Ibroadcast(b, 3).WaitOn(ctx, 0), "Ibroadcast: ", "root 3"),
			equal("data", data, make([]float64, 20)),
			ranktest.Sweep(ctx, c, ranktest.Heap, 5),
		)
	})
}

func TestAnInvalidCollectiveOnOneRankFailsTheOthers(t *testing.T) {
	ranks(3).OnHost(t, func(ctx context.Context, c *collective.Comm) error {
		for _, count := range []int{2, large} {
			short := make([]byte, 3*count-1)
			err := c.Gather(ctx, collective.Slice(make([]byte, count)), collective.Slice(short), 1)
			if c.Rank() == 1 {
				err = invalid(err, "Gather", "recv has")
			} else {
				err = ranktest.Expect(err, collective.ErrMismatch, "rank 1 called Gather with invalid arguments")
			}
			if err := errors.Join(err, ranktest.Sweep(ctx, c, ranktest.Heap, 5)); err != nil {
				return err
			}
		}
		return nil
	})
}

func TestADeviceBufferWithNoGPU(t *testing.T) {
	noDriver := func(s *setup.Setup) {
		s.Driver = func(int) (cuda.Driver, error) { return nil, cuda.ErrNoGPU }
	}
	ranks(2, noDriver).Goroutines(t, func(ctx context.Context, c *collective.Comm) error {
		b := collective.Device[float32](0x1000, 4)
		return errors.Join(
			invalid(c.Send(ctx, b, 0, 0), "Send", "16 bytes at 0x1000", "no GPU"),
			ranktest.Expect(errorOf(c.Irecv(b, 0, 0).Wait(ctx)), gpu.ErrNoGPU, "Irecv"),
			invalid(c.Allreduce(ctx, b, b, collective.Sum), "Allreduce", "no GPU"),
			ranktest.Expect(errorOf(c.GPU()), gpu.ErrNoGPU),
			c.Barrier(ctx),
		)
	})
}

func TestInvalidDeviceBuffers(t *testing.T) {
	ranks(2).OnGPU(t, func(ctx context.Context, c *collective.Comm) error {
		d, err := c.GPU()
		if err != nil {
			return err
		}
		p, err := d.Alloc(4096)
		if err != nil {
			return err
		}
		past, host := collective.Device[byte](p+96, 4001), collective.Slice(make([]byte, 4))
		return errors.Join(
			invalid(errorOf(c.Recv(ctx, past, 0, 0)), "Recv", "4001 bytes", "ends after 4000"),
			invalid(c.Broadcast(ctx, past, 0), "Broadcast", "ends after 4000"),
			invalid(c.Send(ctx, collective.Device[byte](0x1000, 1), 0, 0), "no device memory"),
			ranktest.Expect(c.Broadcast(ctx, []collective.Buffer{host, collective.Device[byte](p, 4)}[c.Rank()], 0),
				collective.ErrMismatch, "4 uint8 on the GPU"),
			d.Free(p), c.Barrier(ctx),
			invalid(c.Send(ctx, collective.Device[byte](p, 1), 0, 0), "no device memory"),
		)
	})
}

func TestInvalidSettings(t *testing.T) {
	never := func(context.Context, *collective.Comm) error { return errors.New("the ranks ran") }
	run := func(n int, options ...collective.Option) error {
		return collective.Run(t.Context(), n, never, options...)
	}
	err := errors.Join(
		invalid(run(0), "Run", "0 ranks"),
		ranktest.Expect(run(1<<40), collective.ErrLimit, "1099511627776 ranks"),
		invalid(collective.Run(t.Context(), 1, nil), "nil"),
		invalid(run(1, nil), "option 0 is nil"),
		invalid(run(1, collective.WithTransport(nil)), "WithTransport"),
		invalid(run(1, collective.WithTransport(func(context.Context, transport.Env) (transport.Transport, error) { return nil, nil })), "factory"),
		invalid(run(1, collective.WithGPUMode(collective.Staged), collective.WithGPUCollectives(collective.NCCL)), "nccl", "staged"),
		invalid(run(1, collective.WithGPUMode("fast")), "gpu-mode", "fast"),
		invalid(run(1, collective.WithGPUs(0, -2)), "gpus", "-2"),
		invalid(run(1, collective.WithIPCCacheEntries(-1)), "ipc-cache-entries", "-1"),
		invalid(run(1, collective.WithIPCCacheBytes(-7)), "ipc-cache-bytes", "-7"),
		invalid(run(1, collective.WithPinnedBytes(1024)), "pinned-bytes", "1KiB"),
	)
	t.Setenv("GORUN_IPC_CACHE_BYTES", "lots")
	err = errors.Join(err, invalid(errorOf(collective.Init(t.Context())), "Init", "GORUN_IPC_CACHE_BYTES", "lots"))
	if err != nil {
		t.Error(err)
	}
}
