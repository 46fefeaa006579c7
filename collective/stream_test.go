package collective_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/gpu"
	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/cuda/cudatest"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/nccl/nccltest"
	"github.com/gorun-hpc/gorun/internal/ranktest"
)

const slowBytes = 100_000

// A workbench is what a rank needs to have its buffers written late, and read early.
type workbench struct {
	device          *gpu.Device
	dawdler         *cudatest.Dawdler
	writer, reader  gpu.Stream
	data, witnessed gpu.Ptr
	err             error
}

func newWorkbench(c *collective.Comm) (w *workbench, err error) {
	w = new(workbench)
	if w.device, err = c.GPU(); err != nil {
		return nil, err
	}
	inner := (*cuda.Device)(w.device)
	var errs [5]error
	w.dawdler, errs[0] = cudatest.NewDawdler(inner.Driver(), inner.Context())
	w.writer, errs[1] = w.device.NewStream()
	w.reader, errs[2] = w.device.NewStream()
	w.data, errs[3] = w.device.Alloc(slowBytes)
	w.witnessed, errs[4] = w.device.Alloc(slowBytes)
	return w, errors.Join(errs[:]...)
}

func (w *workbench) note(errs ...error) { w.err = errors.Join(w.err, errors.Join(errs...)) }

func (w *workbench) close() error {
	d := w.device
	w.note(d.DestroyStream(w.writer), d.DestroyStream(w.reader), d.Free(w.data), d.Free(w.witnessed), w.dawdler.Close())
	return w.err
}

func (w *workbench) buffer() collective.Buffer { return collective.Device[byte](w.data, slowBytes) }

// filledLate returns the buffer, which a slow kernel on s keeps from holding value yet.
func (w *workbench) filledLate(value byte, s gpu.Stream) collective.Buffer {
	w.note(w.dawdler.Dawdle(cuda.Stream(s)), w.device.Fill(w.data, value, slowBytes, s))
	return w.buffer().On(s)
}

// follow queues work behind r that reads the buffer and then spoils it, and checks what that work saw.
func (w *workbench) follow(ctx context.Context, what string, r *collective.Request, want byte) {
	d, got := w.device, make([]byte, slowBytes)
	w.note(r.WaitOn(ctx, w.reader), d.Copy(w.witnessed, w.data, slowBytes, w.reader), d.Fill(w.data, 0xee, slowBytes, w.reader),
		d.Sync(w.reader), gpu.Download(d, got, w.witnessed), errorOf(r.Wait(ctx)),
		equal(what, got, bytes.Repeat([]byte{want}, slowBytes)))
}

func keepsToStreams(ctx context.Context, c *collective.Comm) error {
	w, err := newWorkbench(c)
	if err != nil {
		return err
	}
	peer := 1 - c.Rank()
	for _, s := range []gpu.Stream{0, w.writer} {
		// In one direction the sender copies, and in the other the receiver.
		for sender := range 2 {
			if c.Rank() == sender {
				w.follow(ctx, "what a late sender sent", c.Isend(w.filledLate(10, s), peer, 0), 10)
				w.note(w.device.Fill(w.data, 11, slowBytes, s))
				w.follow(ctx, "what a prompt sender sent", c.Isend(w.buffer().On(s), peer, 0), 11)
			} else {
				w.follow(ctx, "what a prompt receiver got", c.Irecv(w.buffer().On(s), peer, 0), 10)
				w.follow(ctx, "what a late receiver got", c.Irecv(w.filledLate(99, s), peer, 0), 11)
			}
			w.follow(ctx, "a broadcast", c.Ibroadcast(w.filledLate(byte(20+c.Rank()), s), sender), byte(20+sender))
		}
		sum := w.filledLate(byte(1+c.Rank()), s)
		w.follow(ctx, "a sum", c.Iallreduce(sum, sum, collective.Sum), 3)
		sum = w.filledLate(byte(5+c.Rank()), s)
		w.note(c.Allreduce(ctx, sum, sum, collective.Sum))
		w.follow(ctx, "a blocking sum", nil, 11)
	}
	return w.close()
}

func TestOperationsKeepToTheirStreams(t *testing.T) {
	for _, test := range []struct {
		name, carrier string
		options       []collective.Option
	}{
		{"cudaipc", "cudaipc", nil},
		{"several-gpus", "cudaipc", []collective.Option{collective.WithPretendGPUPerRank(true), collective.WithNCCLComms(0)}},
		{"bounce", "cudaipc", []collective.Option{collective.WithIPCCacheEntries(0)}},
		{"staging", "staging", []collective.Option{collective.WithGPUMode(collective.Staged)}},
	} {
		t.Run(test.name, func(t *testing.T) {
			job := ranktest.Job{Ranks: 2, Options: test.options, Define: cudatest.DefineDawdle}
			job.OnGPUProcesses(t, func(ctx context.Context, c *collective.Comm) error {
				return errors.Join(keepsToStreams(ctx, c), carriedBy(c, test.carrier))
			})
		})
	}
	t.Run("nccl", func(t *testing.T) {
		job := ranktest.Job{Ranks: 2, Options: []collective.Option{collective.WithGPUCollectives(collective.NCCL)}, Define: cudatest.DefineDawdle}
		nccltest.OnNCCL(t, job, keepsToStreams)
	})
}

func TestWaitOnCancelsNothing(t *testing.T) {
	ranks(2).OnHost(t, func(ctx context.Context, c *collective.Comm) error {
		value := c.Rank()
		twin, err := c.Dup(ctx)
		if err != nil {
			return err
		}
		if c.Rank() == 1 {
			return errors.Join(twin.Barrier(ctx), c.Send(ctx, collective.Value(&value), 0, 0), c.Barrier(ctx))
		}
		recv, barrier := c.Irecv(collective.Value(&value), 1, 0), c.Ibarrier()
		return errors.Join(
			ranktest.Expect(recv.WaitOn(briefly(ctx), 0), context.DeadlineExceeded, "Irecv from 1"),
			ranktest.Expect(barrier.WaitOn(briefly(ctx), 0), context.DeadlineExceeded, "Ibarrier"),
			twin.Barrier(ctx), recv.WaitOn(ctx, 0), equal("message", value, 1), collective.Waitall(ctx, recv, barrier),
			ranktest.Expect(c.Irecv(nothing, collective.AnySource, 0).WaitOn(ctx, 0), collective.ErrPeerFailed, "closed"))
	})
}

func TestCollectivesAdvanceWhileTheProgramComputes(t *testing.T) {
	const inFlight = 5
	finished := make(chan struct{})
	ranks(2).Simulated(t, func(ctx context.Context, c *collective.Comm) (err error) {
		var requests []*collective.Request
		var regions []*ranktest.Region
		for i := range inFlight {
			memory := []ranktest.Memory{ranktest.Heap, ranktest.Device}[i%2]
			r, err := ranktest.NewRegion(c, memory, elem.TypeUint8, bytes.Repeat([]byte{byte(i)}, large), false)
			if err != nil {
				return err
			}
			regions, requests = append(regions, r), append(requests, c.Iallreduce(r.Buffer, r.Buffer, collective.Sum))
		}
		if c.Rank() == 0 {
			err = await(ctx, finished)
		} else {
			defer close(finished)
		}
		err = errors.Join(err, collective.Waitall(ctx, requests...))
		for i, r := range regions {
			if checkErr := r.Check(bytes.Repeat([]byte{byte(2 * i)}, large)); checkErr != nil {
				err = errors.Join(err, fmt.Errorf("sum %d: %w", i, checkErr))
			}
		}
		return err
	})
}
