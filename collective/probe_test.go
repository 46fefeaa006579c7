package collective_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/ranktest"
)

// inEveryMemory runs a test of messages between two ranks on the host, and on the GPU.
func inEveryMemory(t *testing.T, test func(context.Context, *collective.Comm, ranktest.Memory) error) {
	in := func(memory ranktest.Memory) ranktest.Func {
		return func(ctx context.Context, c *collective.Comm) error { return test(ctx, c, memory) }
	}
	ranks(2).OnHost(t, in(ranktest.Heap))
	ranks(2).OnGPU(t, in(ranktest.Device))
}

// withBytes calls f with a buffer of the Pattern for seed, and checks that it then has that for want.
func withBytes(c *collective.Comm, memory ranktest.Memory, size, seed, want int, f func(collective.Buffer) error) error {
	region, err := ranktest.NewRegion(c, memory, elem.TypeUint8, ranktest.Pattern(elem.TypeUint8, size, seed), false)
	if err != nil {
		return err
	}
	return errors.Join(f(region.Buffer), region.Check(ranktest.Pattern(elem.TypeUint8, size, want)), region.Free())
}

// nothingWaits returns an error if a message is there to be received.
func nothingWaits(c *collective.Comm) error {
	status, found, err := c.Iprobe(collective.AnySource, collective.AnyTag)
	if found {
		return fmt.Errorf("a message is waiting: %+v", status)
	}
	return err
}

func pollClaim(ctx context.Context, c *collective.Comm, source, tag int) (*collective.Message, error) {
	for ctx.Err() == nil {
		if m, found, err := c.Iclaim(source, tag); found || err != nil {
			return m, err
		}
	}
	return nil, ctx.Err()
}

func TestProbesDescribeAMessageAndClaimsHideIt(t *testing.T) {
	inEveryMemory(t, func(ctx context.Context, c *collective.Comm, memory ranktest.Memory) (err error) {
		for tag, size := range []int{0, 24, 24, offered, 100_000} {
			if c.Rank() == 0 {
				err = errors.Join(err, withBytes(c, memory, size, tag, tag, func(b collective.Buffer) error {
					return errors.Join(c.Send(ctx, b, 1, tag), c.Barrier(ctx))
				}))
				continue
			}
			err = errors.Join(err, withBytes(c, memory, size, -1, tag, func(b collective.Buffer) error {
				want := collective.Status{Source: 0, Tag: tag, Count: size, Bytes: size}
				probed, probeErr := c.Probe(ctx, collective.AnySource, collective.AnyTag)
				again, found, againErr := c.Iprobe(0, tag)
				_, other, otherErr := c.Iprobe(0, tag+1)
				m, claimErr := c.Claim(ctx, 0, collective.AnyTag)
				if err := errors.Join(probeErr, againErr, otherErr, claimErr, nothingWaits(c)); err != nil {
					return err
				}
				var got collective.Status
				var err error
				if tag%2 == 0 {
					got, err = m.Recv(ctx, b)
				} else {
					got, err = m.Irecv(b).Wait(ctx)
				}
				return errors.Join(err, equal("found", []bool{found, other}, []bool{true, false}),
					equal("statuses", []collective.Status{probed, again, m.Status, got}, slices.Repeat([]collective.Status{want}, 4)),
					invalid(errorOf(m.Recv(ctx, b)), "already"), invalid(errorOf(m.Irecv(b).Wait(ctx)), "already"), c.Barrier(ctx))
			}))
		}
		return err
	})
}

func TestProbesOfNobodyAndOfNonsense(t *testing.T) {
	ranks(1).Goroutines(t, func(ctx context.Context, c *collective.Comm) error {
		null := collective.Status{Source: collective.ProcNull, Tag: collective.AnyTag}
		probed, probeErr := c.Probe(ctx, collective.ProcNull, 3)
		polled, found, pollErr := c.Iprobe(collective.ProcNull, 3)
		m, claimErr := c.Claim(ctx, collective.ProcNull, 3)
		second, claimed, secondErr := c.Iclaim(collective.ProcNull, 3)
		got, recvErr := m.Recv(ctx, nothing)
		waited, waitErr := second.Irecv(nothing).Wait(ctx)
		none, some, noneErr := c.Iclaim(0, 0)
		_, _, badRank := c.Iprobe(1, 0)
		_, _, badTag := c.Iclaim(0, -1)
		return errors.Join(probeErr, pollErr, claimErr, secondErr, recvErr, waitErr, noneErr,
			equal("found", []bool{found, claimed, some}, []bool{true, true, false}),
			equal("statuses", []collective.Status{probed, polled, m.Status, got, waited}, slices.Repeat([]collective.Status{null}, 5)),
			invalid(errorOf(c.Probe(ctx, -1, 0)), "Probe from -1"), invalid(errorOf(c.Claim(ctx, 0, -1)), "Claim", "tag -1"),
			invalid(badRank, "Iprobe", "rank 1"), invalid(badTag, "Iclaim"),
			invalid(errorOf(none.Recv(ctx, nothing)), "Claim"), invalid(errorOf(new(collective.Message).Irecv(nothing).Wait(ctx)), "Claim"),
			ranktest.Expect(errorOf(c.Probe(briefly(ctx), 0, 0)), context.DeadlineExceeded, "Probe from 0"),
			ranktest.Expect(errorOf(c.Claim(briefly(ctx), 0, 0)), context.DeadlineExceeded, "Claim from 0"),
			c.Send(ctx, nothing, 0, 0), errorOf(c.Recv(ctx, nothing, 0, 0))) // which the claim that ended does not take
	})
}

func TestARefusedBufferLeavesAMessageClaimed(t *testing.T) {
	ranks(1).Simulated(t, func(ctx context.Context, c *collective.Comm) error {
		send := c.Isend(collective.Slice(make([]int32, offered)), 0, 5)
		m, err := c.Claim(ctx, 0, 5)
		if err != nil {
			return err
		}
		ended, cancel := context.WithCancel(ctx)
		cancel()
		stray := collective.Device[int32](0x1000, offered)
		return errors.Join(equal("count", m.Count, offered),
			invalid(errorOf(m.Recv(ctx, nothing.Sub(0, 1))), "Recv from 0, tag 5", "Sub"),
			invalid(errorOf(m.Recv(ctx, stray)), "no device memory"), invalid(errorOf(m.Irecv(stray).Wait(ctx)), "no device memory"),
			ranktest.Expect(errorOf(m.Recv(ended, nothing)), context.Canceled), equal("the send is over", send.Test(), false),
			ranktest.Expect(errorOf(m.Recv(ctx, nothing)), collective.ErrTruncated), errorOf(send.Wait(ctx)))
	})
}

func TestAWaitingClaimKeepsItsPlaceAmongReceives(t *testing.T) {
	ranks(1).Goroutines(t, func(ctx context.Context, c *collective.Comm) error {
		// Nothing shows when the claim has begun to wait, so it is given longer until it was second.
		for delay := time.Millisecond; delay < 5*time.Second; delay *= 2 {
			var got [3]int
			first := c.Irecv(collective.Value(&got[0]), 0, 0)
			var claimer errgroup.Group
			claimer.Go(func() error {
				m, err := c.Claim(ctx, collective.AnySource, 0)
				if err != nil {
					return err
				}
				return errorOf(m.Recv(ctx, collective.Value(&got[1])))
			})
			time.Sleep(delay)
			last := c.Irecv(collective.Value(&got[2]), 0, collective.AnyTag)
			var err error
			for i := range got {
				err = errors.Join(err, c.Send(ctx, collective.Slice([]int{i}), 0, 0))
			}
			if err = errors.Join(err, claimer.Wait(), collective.Waitall(ctx, first, last)); err != nil || got != [3]int{0, 2, 1} {
				return errors.Join(err, equal("messages", got, [3]int{0, 1, 2}))
			}
		}
		return errors.New("a later receive always overtakes the claim")
	})
}

func TestGoroutinesClaimEachMessageOnce(t *testing.T) {
	const workers, messages = 8, 200
	ranks(2).OnHost(t, func(ctx context.Context, c *collective.Comm) (err error) {
		length := func(tag int) int { return 1 + tag*tag%1500 } // on both sides of the eager limit
		if c.Rank() == 0 {
			for tag := range messages {
				err = errors.Join(err, c.Send(ctx, collective.Slice(slices.Repeat([]int{tag}, length(tag))), 1, tag))
			}
			return errors.Join(err, c.Barrier(ctx), c.Send(ctx, nothing, 1, messages), c.Barrier(ctx))
		}
		var seen [messages]atomic.Int32
		var claimers, probers errgroup.Group
		for worker := range workers {
			probers.Go(func() error { return errorOf(c.Probe(ctx, []int{0, collective.AnySource}[worker%2], messages)) })
			claimers.Go(func() (err error) {
				for range messages / workers {
					var m *collective.Message
					if worker%2 == 0 {
						m, err = c.Claim(ctx, collective.AnySource, collective.AnyTag)
					} else {
						m, err = pollClaim(ctx, c, 0, collective.AnyTag)
					}
					if err != nil {
						return err
					}
					seen[m.Tag].Add(1)
					got := make([]int, m.Count)
					if _, err := m.Recv(ctx, collective.Slice(got)); err != nil || !slices.Equal(got, slices.Repeat([]int{m.Tag}, length(m.Tag))) {
						return errors.Join(err, fmt.Errorf("message %d is not what was sent", m.Tag))
					}
				}
				return nil
			})
		}
		err = errors.Join(claimers.Wait(), c.Barrier(ctx), probers.Wait(), c.Barrier(ctx))
		for tag := range seen {
			err = errors.Join(err, equal(fmt.Sprint("claims of message ", tag), seen[tag].Load(), 1))
		}
		return err
	})
}

// However a claimed message is given up, neither end is left waiting.
func TestAClaimedMessageIsGivenUp(t *testing.T) {
	type end = func(context.Context, *collective.Comm, *collective.Request) error
	stay := func(context.Context, *collective.Comm, *collective.Request) error { return nil }
	closes := func(_ context.Context, c *collective.Comm, _ *collective.Request) error { return c.Close() }
	cancels := func(_ context.Context, _ *collective.Comm, r *collective.Request) error { r.Cancel(); return nil }
	revokes := func(ctx context.Context, c *collective.Comm, _ *collective.Request) error {
		return ranktest.Expect(c.Barrier(briefly(ctx)), collective.ErrRevoked)
	}
	inEveryMemory(t, func(ctx context.Context, world *collective.Comm, memory ranktest.Memory) error {
		for i, test := range []struct {
			ends  [2]end
			wants [2]error
		}{
			{[2]end{cancels, stay}, [2]error{context.Canceled, collective.ErrPeerFailed}},
			{[2]end{closes, stay}, [2]error{collective.ErrClosed, collective.ErrPeerFailed}},
			{[2]end{stay, closes}, [2]error{collective.ErrPeerFailed, collective.ErrClosed}},
			{[2]end{stay, revokes}, [2]error{collective.ErrRevoked, collective.ErrRevoked}},
		} {
			for _, size := range []int{8, offered} {
				c, err := world.Dup(ctx)
				if err != nil {
					return err
				}
				end, want := test.ends[c.Rank()], test.wants[c.Rank()]
				err = withBytes(c, memory, size, c.Rank(), c.Rank(), func(b collective.Buffer) error {
					if c.Rank() == 0 {
						r := c.Issend(b, 1, 0)
						return errors.Join(world.Barrier(ctx), end(ctx, c, r), ranktest.Expect(errorOf(r.Wait(ctx)), want), world.Barrier(ctx))
					}
					m, err := c.Claim(ctx, 0, 0)
					return errors.Join(err, world.Barrier(ctx), end(ctx, c, nil), world.Barrier(ctx), ranktest.Expect(errorOf(m.Recv(ctx, b)), want))
				})
				if err := errors.Join(err, c.Close()); err != nil {
					return fmt.Errorf("case %d with %d bytes: %w", i, size, err)
				}
			}
		}
		return nil
	})
}

func TestProbesFailWhenNobodyCanSend(t *testing.T) {
	ranks(2).OnHost(t, func(ctx context.Context, c *collective.Comm) error {
		if c.Rank() == 0 {
			defer time.Sleep(20 * time.Millisecond) // so that the probes are asleep
			return errors.Join(c.Send(ctx, collective.Slice([]int{7}), 1, 1), c.Barrier(ctx))
		}
		m, err := c.Claim(ctx, 0, 1)
		gone := func(err error) error { return ranktest.Expect(err, collective.ErrPeerFailed, "closed") }
		var waiters errgroup.Group
		for _, source := range []int{0, collective.AnySource} {
			waiters.Go(func() error { return gone(errorOf(c.Probe(ctx, source, 0))) })
			waiters.Go(func() error { return gone(errorOf(c.Claim(ctx, source, 0))) })
		}
		var got int
		return errors.Join(err, c.Barrier(ctx), waiters.Wait(),
			gone(errorOf(c.Probe(ctx, collective.AnySource, 0))), gone(errorOf(pollClaim(ctx, c, 0, 0))),
			errorOf(m.Recv(ctx, collective.Value(&got))), equal("a message that came whole", got, 7),
			c.Close(), ranktest.Expect(errorOf(pollClaim(ctx, c, 0, 0)), collective.ErrClosed))
	})
}

func TestTheSenderOfAClaimedMessageDies(t *testing.T) {
	output, _ := ranks(2).Launch(t, func() {
		collective.Main(func(ctx context.Context, c *collective.Comm) error {
			big := collective.Slice(make([]byte, large))
			if c.Rank() == 0 {
				c.Isend(big, 1, 0)
				_, _ = c.Recv(ctx, nothing, 1, 0)
				os.Exit(0)
			}
			ctx = context.WithoutCancel(ctx)
			m, err := c.Claim(ctx, 0, 0)
			died := func(err error) error { return ranktest.Expect(err, collective.ErrPeerFailed, "without closing") }
			fmt.Println("result:", errors.Join(err, c.Send(ctx, nothing, 0, 0), died(errorOf(c.Probe(ctx, 0, 1))), died(errorOf(m.Recv(ctx, big)))))
			return nil
		})
	})
	if !strings.Contains(output, "result: <nil>") {
		t.Error(output)
	}
}
