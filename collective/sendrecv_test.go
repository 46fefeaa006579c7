package collective_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/ranktest"
)

func TestSendrecvShiftsRoundARingAndAlongALine(t *testing.T) {
	test := func(memory ranktest.Memory) ranktest.Func {
		return func(ctx context.Context, c *collective.Comm) (err error) {
			for _, size := range []int{0, 8, offered, 100_000} {
				for _, ring := range []bool{true, false} {
					left, right := (c.Rank()+c.Size()-1)%c.Size(), (c.Rank()+1)%c.Size()
					from, want := left, collective.Status{Source: left, Tag: left, Count: size, Bytes: size}
					if !ring && c.Rank() == 0 {
						left, from, want = collective.ProcNull, -1, collective.Status{Source: collective.ProcNull, Tag: collective.AnyTag}
					}
					if !ring && right == 0 {
						right = collective.ProcNull
					}
					err = errors.Join(err, withBytes(c, memory, size, c.Rank(), c.Rank(), func(send collective.Buffer) error {
						return withBytes(c, memory, size, -1, from, func(recv collective.Buffer) error {
							status, err := c.Sendrecv(ctx, send, right, c.Rank(), recv, left, collective.AnyTag)
							return errors.Join(err, equal("status", status, want))
						})
					}))
				}
			}
			return err
		}
	}
	t.Run("alone", func(t *testing.T) { ranks(1).Goroutines(t, test(ranktest.Heap)) })
	ranks(3).OnHost(t, test(ranktest.Heap))
	ranks(3).OnGPU(t, test(ranktest.Device))
}

func TestARefusedSendrecvStartsNeitherHalf(t *testing.T) {
	ranks(1).Simulated(t, func(ctx context.Context, c *collective.Comm) error {
		b, stray := collective.Slice([]int{1, 2, 3, 4}), collective.Device[int](0x1000, 1)
		refused := func(send collective.Buffer, dest int, recv collective.Buffer, source int, words ...string) error {
			return errors.Join(invalid(errorOf(c.Sendrecv(ctx, send, dest, 0, recv, source, 0)), words...), nothingWaits(c))
		}
		return errors.Join(
			refused(b.Sub(0, 3), 0, b.Sub(2, 4), 0, "overlap"), refused(b, 0, b, collective.ProcNull, "overlap"),
			refused(b, collective.AnySource, nothing, 0, "Sendrecv to AnySource"), refused(b, 0, nothing, 1, "Sendrecv from 1"),
			refused(b, 0, stray, 0, "Sendrecv from 0", "no device memory"), refused(stray, 0, b, 0, "Sendrecv to 0", "no device memory"),
			errorOf(c.Sendrecv(ctx, b.Strided(2, 1, 2), 0, 0, b.Sub(1, 4).Strided(2, 1, 2), 0, 0)))
	})
}

func TestSendrecvEndsWithItsContext(t *testing.T) {
	ranks(2).OnHost(t, func(ctx context.Context, c *collective.Comm) (err error) {
		if c.Rank() == 0 {
			_, err = c.Sendrecv(briefly(ctx), collective.Slice(make([]byte, large)), 1, 0, nothing, 1, 0)
			err = ranktest.Expect(err, context.DeadlineExceeded, "Sendrecv to 1", "Sendrecv from 1")
		}
		return errors.Join(err, c.Barrier(ctx), nothingWaits(c))
	})
}

// A half that failed for reasons of its own does not cost the other its message.
func TestSendrecvStillSendsAfterATruncation(t *testing.T) {
	ranks(2).OnHost(t, func(ctx context.Context, c *collective.Comm) error {
		return withBytes(c, ranktest.Heap, offered, c.Rank(), 0, func(b collective.Buffer) error {
			if c.Rank() == 0 {
				return ranktest.Expect(errorOf(c.Sendrecv(ctx, b, 1, 0, nothing, 1, 0)), collective.ErrTruncated, "Sendrecv from 1")
			}
			return errors.Join(c.Ssend(ctx, b, 0, 0), errorOf(c.Recv(ctx, b, 0, 0)))
		})
	})
}

// These all take the same two seconds, and so run side by side.
func TestWhatCannotBeMatchedFailsAfterAGrace(t *testing.T) {
	ranks(3).Goroutines(t, func(ctx context.Context, c *collective.Comm) error {
		deserted, err := c.Dup(ctx)
		switch {
		case err != nil || c.Rank() == 2:
			return err
		case c.Rank() == 1:
			return errors.Join(deserted.Close(), errorOf(c.Recv(ctx, nothing, 0, 1)))
		}
		big := collective.Slice(make([]byte, large))
		gone := func(err error, words ...string) error {
			return ranktest.Expect(err, collective.ErrPeerFailed, words...)
		}
		err = gone(errorOf(deserted.Recv(ctx, nothing, collective.AnySource, 0)))
		// Polling does not fail yet, and this rank may still send to itself.
		own := deserted.Irecv(nothing, collective.AnySource, 0)
		err = errors.Join(err, nothingWaits(deserted), equal("over", own.Test(), false), deserted.Send(ctx, nothing, 0, 0), errorOf(own.Wait(ctx)))

		var calls errgroup.Group
		calls.Go(func() error {
			return gone(errorOf(c.Sendrecv(ctx, big, 1, 0, nothing, 2, 0)), "Sendrecv to 1", "other half")
		})
		calls.Go(func() error {
			return gone(errorOf(c.Sendrecv(ctx, nothing, 2, 0, nothing, 1, 0)), "Sendrecv from 1", "other half")
		})
		calls.Go(func() error {
			r := deserted.Irecv(nothing, collective.AnySource, 0)
			for !r.Test() && ctx.Err() == nil {
				time.Sleep(time.Millisecond)
			}
			return errors.Join(ctx.Err(), gone(errorOf(r.Wait(ctx)), "all other ranks"))
		})
		calls.Go(func() error {
			return eventually(ctx, func() error { return gone(nothingWaits(deserted), "all other ranks") })
		})
		return errors.Join(err, calls.Wait(), c.Send(ctx, nothing, 1, 1))
	})
}

func TestASynchronousSendWaitsForItsReceive(t *testing.T) {
	inEveryMemory(t, func(ctx context.Context, c *collective.Comm, memory ranktest.Memory) (err error) {
		for _, size := range []int{0, 8, 8 << 10, offered} {
			err = errors.Join(err, withBytes(c, memory, size, c.Rank(), 0, func(b collective.Buffer) error {
				if c.Rank() == 1 {
					posted := c.Irecv(b, 0, 1)
					return errors.Join(errorOf(c.Probe(ctx, 0, 0)), c.Barrier(ctx), c.Barrier(ctx), errorOf(posted.Wait(ctx)),
						errorOf(c.Recv(ctx, b, 0, 0)), c.Barrier(ctx), nothingWaits(c), c.Barrier(ctx))
				}
				early := c.Issend(b, 1, 0)
				return errors.Join(c.Barrier(ctx), equal("a send that was only probed is over", early.Test(), false), c.Barrier(ctx),
					c.Ssend(ctx, b, 1, 1), errorOf(early.Wait(ctx)),
					ranktest.Expect(c.Ssend(briefly(ctx), b, 1, 2), context.DeadlineExceeded, "Ssend to 1"), c.Barrier(ctx), c.Barrier(ctx))
			}))
		}
		return err
	})
}

func TestSmallSynchronousSends(t *testing.T) {
	ranks(1).Goroutines(t, func(ctx context.Context, c *collective.Comm) error {
		var got [2]int
		strided, rejected := c.Issend(collective.Slice([]int{1, 2, 3}).Strided(2, 1, 2), 0, 0), c.Issend(collective.Slice([]int{4}), 0, 0)
		err := errors.Join(errorOf(c.Recv(ctx, collective.Slice(got[:]), 0, 0)), errorOf(strided.Wait(ctx)))
		traffic := c.Stats().Transports["shm"]
		return errors.Join(err, equal("message", got, [2]int{1, 3}), equal("bytes", []int64{traffic.Sent, traffic.Received}, []int64{16, 16}),
			ranktest.Expect(errorOf(c.Recv(ctx, nothing, 0, 0)), collective.ErrTruncated), errorOf(rejected.Wait(ctx)),
			c.Ssend(ctx, nothing, collective.ProcNull, 0), errorOf(c.Issend(nothing, collective.ProcNull, 0).Wait(ctx)),
			invalid(c.Ssend(ctx, nothing, 1, 0), "Ssend to 1"), invalid(errorOf(c.Issend(nothing, 0, -1).Wait(ctx)), "Issend to 0"))
	})
}
