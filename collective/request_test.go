package collective_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/cuda/cudatest"
	"github.com/gorun-hpc/gorun/internal/ranktest"
	"github.com/gorun-hpc/gorun/transport"
)

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// The buffers are checked, and freed, with no Wait before.
func TestTestAndDoneSufficeToEndARequest(t *testing.T) {
	test := func(memory ranktest.Memory) ranktest.Func {
		return func(ctx context.Context, c *collective.Comm) (err error) {
			left, right := (c.Rank()+c.Size()-1)%c.Size(), (c.Rank()+1)%c.Size()
			for i, size := range []int{8, 8, 100_000, 100_000} {
				var reqs []*collective.Request
				err = errors.Join(err, withBytes(c, memory, size, c.Rank(), c.Rank(), func(send collective.Buffer) error {
					return withBytes(c, memory, size, -1, left, func(recv collective.Buffer) (err error) {
						reqs = []*collective.Request{c.Irecv(recv, left, 0), c.Isend(send, right, 0), c.Ibarrier()}
						for _, r := range reqs {
							if i%2 == 0 {
								err = errors.Join(err, await(ctx, r.Done()))
							}
							for i%2 == 1 && !r.Test() && err == nil {
								err = ctx.Err()
							}
						}
						return err
					})
				}))
				err = errors.Join(err, collective.Waitall(ctx, reqs...))
			}
			return err
		}
	}
	ranks(min(runtime.NumCPU()+2, 8)).OnHost(t, test(ranktest.Heap))
	ranks(2).OnGPU(t, test(ranktest.Device))
}

func TestRequestsThatAreOverFromTheStart(t *testing.T) {
	ranks(1).Goroutines(t, func(ctx context.Context, c *collective.Comm) (err error) {
		waited := c.Ibarrier()
		err = errorOf(waited.Wait(ctx))
		for i, r := range []*collective.Request{
			nil, waited, c.Isend(nothing, 0, 0), c.Irecv(nothing, collective.ProcNull, 0), c.RecvInit(nothing, 0, 0),
		} {
			r.Cancel()
			err = errors.Join(err, equal(fmt.Sprint("request ", i, " is over"), r.Test() && isClosed(r.Done()), true), errorOf(r.Wait(ctx)))
		}
		return errors.Join(err, errorOf(c.Recv(ctx, nothing, 0, 0)), c.Barrier(ctx))
	})
}

func TestCancel(t *testing.T) {
	inEveryMemory(t, func(ctx context.Context, c *collective.Comm, memory ranktest.Memory) error {
		return withBytes(c, memory, 100_000, c.Rank(), 0, func(b collective.Buffer) (err error) {
			if c.Rank() == 1 {
				err = errors.Join(c.Barrier(ctx), nothingWaits(c), c.Barrier(ctx), errorOf(c.Probe(ctx, 0, 0)))
				matched := c.Irecv(b, 0, 0)
				matched.Cancel()
				return errors.Join(err, c.Barrier(ctx), errorOf(matched.Wait(ctx)), c.Send(ctx, nothing, 0, 0),
					ranktest.Expect(errorOf(c.Recv(ctx, nothing, 0, 0)), collective.ErrRevoked, "canceled"))
			}
			cancelled := func(r *collective.Request, call string) error {
				done := r.Done()
				early := isClosed(done) || r.Test()
				r.Cancel()
				r.Cancel()
				return errors.Join(equal("over too soon", early, false), await(ctx, done), ranktest.Expect(errorOf(r.Wait(ctx)), context.Canceled, call))
			}
			err = errors.Join(cancelled(c.Irecv(b, 1, 0), "Irecv from 1"), cancelled(c.Isend(b, 1, 0), "Isend to 1"),
				cancelled(c.Issend(nothing, 1, 0), "Issend to 1"), c.Barrier(ctx), c.Barrier(ctx))
			matched := c.Isend(b, 1, 0)
			err = errors.Join(err, c.Barrier(ctx))
			matched.Cancel()
			return errors.Join(err, errorOf(matched.Wait(ctx)), errorOf(c.Recv(ctx, nothing, 1, 0)), cancelled(c.Ibarrier(), "Ibarrier"))
		})
	})
}

// lateListener is a transport that is slow to take note of a departure.
type lateListener struct{ heard chan struct{} }

func (lateListener) Name() string       { return "late" }
func (lateListener) Close() error       { return nil }
func (lateListener) Notice(int, []byte) {}

func (l lateListener) PeerLeft(peer int) {
	if peer == 1 {
		time.Sleep(20 * time.Millisecond)
		close(l.heard)
	}
}

func TestTransportsHearOfADepartureBeforeTheProgram(t *testing.T) {
	listeners := [2]lateListener{{make(chan struct{})}, {make(chan struct{})}}
	late := collective.WithTransport(func(_ context.Context, env transport.Env) (transport.Transport, error) {
		return listeners[env.Rank()], nil
	})
	ranks(2, late).Goroutines(t, func(ctx context.Context, c *collective.Comm) error {
		if c.Rank() == 1 {
			return errorOf(c.Recv(ctx, nothing, 0, 0))
		}
		named, wild := c.Irecv(nothing, 1, 0).Done(), c.Irecv(nothing, collective.AnySource, 0).Done()
		return errors.Join(c.Send(ctx, nothing, 1, 0), await(ctx, named), equal("heard", isClosed(listeners[0].heard), true), await(ctx, wild))
	})
}

func TestWaitanyTakesRequestsAsTheyEnd(t *testing.T) {
	ranks(2).OnHost(t, func(ctx context.Context, c *collective.Comm) error {
		twin, err := c.Dup(ctx)
		if err != nil {
			return err
		}
		comms, order := []*collective.Comm{c, twin}, []int{2, 0, 3}
		if c.Rank() == 1 {
			for step, i := range order {
				err = errors.Join(err, errorOf(c.Recv(ctx, nothing, 0, 0)))
				time.Sleep(time.Duration(step) * 5 * time.Millisecond) // so that it spins, and so that it sleeps
				err = errors.Join(err, comms[i%2].Send(ctx, nothing, 0, i))
			}
			return errors.Join(err, errorOf(c.Recv(ctx, nothing, 0, 0)))
		}
		reqs := []*collective.Request{c.Irecv(nothing, 1, 0), nil, c.Irecv(nothing, 1, 2), twin.Irecv(nothing, 1, 3), twin.Irecv(nothing, collective.AnySource, 4)}
		i, _, timedOut := collective.Waitany(briefly(ctx), reqs)
		err = errors.Join(equal("index after a timeout", i, -1), ranktest.Expect(timedOut, context.DeadlineExceeded, "Waitany"))
		for _, want := range order {
			err = errors.Join(err, c.Send(ctx, nothing, 1, 0))
			i, status, waitErr := collective.Waitany(ctx, reqs)
			err = errors.Join(err, waitErr, equal("index and tag", []int{i, status.Tag}, []int{want, want}), equal("its entry", reqs[want], nil))
		}
		err = errors.Join(err, c.Send(ctx, nothing, 1, 0))
		hopeless, _, hopelessErr := collective.Waitany(ctx, reqs)
		none, _, noneErr := collective.Waitany(ctx, reqs)
		empty, _, emptyErr := collective.Waitany(ctx, nil)
		return errors.Join(err, noneErr, emptyErr, ranktest.Expect(hopelessErr, collective.ErrPeerFailed, "Irecv from AnySource"),
			equal("last indexes", []int{hopeless, none, empty}, []int{4, -1, -1}))
	})
}

func TestWaitanyStarvesNoRequest(t *testing.T) {
	ranks(1).Goroutines(t, func(ctx context.Context, c *collective.Comm) error {
		reqs := make([]*collective.Request, 3)
		var picked [3]bool
		for range 200 { // which all miss one of three with a chance of 2e-35
			for i := range reqs {
				reqs[i] = c.Isend(nothing, collective.ProcNull, 0)
			}
			i, _, err := collective.Waitany(ctx, reqs)
			if err != nil {
				return err
			}
			picked[i] = true
		}
		return equal("picked", picked, [3]bool{true, true, true})
	})
}

func TestWaitanyOverTheRequestsOfSeveralRanks(t *testing.T) {
	other, finished := make(chan *collective.Comm, 1), make(chan struct{})
	ranks(2).Goroutines(t, func(ctx context.Context, c *collective.Comm) error {
		if c.Rank() == 1 {
			other <- c
			return await(ctx, finished)
		}
		defer close(finished)
		comms := []*collective.Comm{c, <-other}
		for _, delay := range []time.Duration{0, 10 * time.Millisecond} {
			for to := range comms {
				reqs := []*collective.Request{comms[0].Irecv(nothing, 1, 0), comms[1].Irecv(nothing, 0, 0)}
				time.AfterFunc(delay, func() { comms[1-to].Isend(nothing, to, 0) })
				i, _, err := collective.Waitany(ctx, reqs)
				if err := errors.Join(err, equal("index", i, to)); err != nil {
					return err
				}
				reqs[1-to].Cancel()
			}
		}
		return nil
	})
}

func TestPersistentRequestsRepeat(t *testing.T) {
	ranks(2).OnHost(t, func(ctx context.Context, c *collective.Comm) (err error) {
		peer := 1 - c.Rank()
		for _, count := range []int{1, offered} {
			for _, sendInit := range []func(collective.Buffer, int, int) *collective.Request{c.SendInit, c.SsendInit} {
				out, in := make([]int, count), make([]int, count)
				reqs := []*collective.Request{
					c.RecvInit(collective.Slice(in), collective.AnySource, collective.AnyTag), sendInit(collective.Slice(out), peer, 3),
					c.RecvInit(nothing, collective.ProcNull, 0),
				}
				for round, wait := range []func(context.Context, []*collective.Request) error{waitForAll, waitOnChannels, waitForAll, waitOnChannels} {
					out[count-1] = 10*round + c.Rank()
					err = errors.Join(err, collective.Startall(reqs...), waitanyError(collective.Waitany(ctx, slices.Clone(reqs))), wait(ctx, append(reqs, nil)))
					status, waitErr := reqs[0].Wait(ctx)
					err = errors.Join(err, waitErr, equal("message", in[count-1], 10*round+peer),
						equal("status", status, collective.Status{Source: peer, Tag: 3, Count: count, Bytes: 8 * count}))
				}
			}
		}
		return err
	})
}

func waitanyError(_ int, _ collective.Status, err error) error { return err }

func TestMisusedPersistentRequests(t *testing.T) {
	ranks(1).Goroutines(t, func(ctx context.Context, c *collective.Comm) error {
		got := 0
		recv, send := c.RecvInit(collective.Value(&got), 0, 0), c.SendInit(collective.Slice([]int{5}), 0, 0)
		synchronous, bad := c.SsendInit(nothing, 0, 1), c.SendInit(nothing, 1, 0)
		err := errors.Join(
			invalid(collective.Startall(recv, recv, send), "Start: RecvInit from 0", "in flight"), invalid(send.Start(), "SendInit to 0", "in flight"),
			collective.Waitall(ctx, recv, send), equal("message", got, 5), nothingWaits(c),
			invalid(bad.Start(), "SendInit to 1", "rank 1"), invalid(errorOf(bad.Wait(ctx)), "rank 1"),
			invalid(c.Isend(nothing, collective.ProcNull, 0).Start(), "SendInit"), invalid(c.Ibarrier().Start(), "SendInit"),
			collective.Startall(recv, synchronous), equal("over", synchronous.Test() || recv.Test(), false), invalid(recv.Start(), "in flight"))
		recv.Cancel()
		synchronous.Cancel()
		return errors.Join(err, ranktest.Expect(collective.Waitall(ctx, recv, synchronous), context.Canceled, "RecvInit from 0", "SsendInit to 0"),
			send.Start(), equal("over", send.Test(), true), send.Start(), recv.Start(), errorOf(recv.Wait(ctx)),
			c.Close(), recv.Start(), ranktest.Expect(errorOf(recv.Wait(ctx)), collective.ErrClosed))
	})
}

func TestEachStartLooksAtADeviceBufferAgain(t *testing.T) {
	ranktest.Job{Ranks: 2, Define: cudatest.DefineDawdle}.OnGPUProcesses(t, func(ctx context.Context, c *collective.Comm) error {
		w, err := newWorkbench(c)
		if err != nil {
			return err
		}
		r := []func(collective.Buffer, int, int) *collective.Request{c.SendInit, c.RecvInit}[c.Rank()](w.buffer().On(w.writer), 1-c.Rank(), 0)
		for round := range byte(3) {
			w.filledLate(round+byte(100*c.Rank()), w.writer)
			w.note(r.Start())
			w.follow(ctx, "a late message", r, round)
		}
		return errors.Join(w.close(), invalid(r.Start(), "no device memory"), invalid(errorOf(r.Wait(ctx)), "no device memory"))
	})
}

func TestSmallMessagesAndRequestsDoNotAllocate(t *testing.T) {
	ranks(1).Processes(t, func(ctx context.Context, c *collective.Comm) (err error) {
		in, out := collective.Slice(make([]byte, 64)), collective.Slice(make([]byte, 64))
		recv, send := c.RecvInit(in, 0, 0), c.SendInit(out, 0, 0)
		allocations := testing.AllocsPerRun(200, func() {
			both := [...]*collective.Request{recv, send}
			err = errors.Join(err, errorOf(c.Sendrecv(ctx, out, 0, 0, in, 0, 0)),
				collective.Startall(recv, send), waitanyError(collective.Waitany(ctx, both[:])), collective.Waitall(ctx, recv, send),
				recv.Start(), c.Ssend(ctx, out, 0, 0), errorOf(recv.Wait(ctx)),
				c.Send(ctx, out, 0, 0), errorOf(c.Probe(ctx, 0, 0)), errorOf(c.Recv(ctx, in, 0, 0)), nothingWaits(c))
		})
		return errors.Join(err, equal("allocations", allocations, 0))
	})
}
