package collective_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/ranktest"
)

// everyone returns the value that each rank of c passes.
func everyone(ctx context.Context, c *collective.Comm, mine int) ([]int, error) {
	all := make([]int, c.Size())
	return all, c.Allgather(ctx, collective.Value(&mine), collective.Slice(all))
}

func TestSplitOrdersByKeyAndThenByRank(t *testing.T) {
	colors, keys := []int{7, -1, 7, 0, 7, 7}, []int{5, 0, -3, 9, 5, -4}
	want := map[int][]int{7: {5, 2, 0, 4}, 0: {3}}
	ranks(len(colors)).OnHost(t, func(ctx context.Context, c *collective.Comm) error {
		part, err := c.Split(ctx, colors[c.Rank()], keys[c.Rank()])
		if err != nil || part == nil {
			return errors.Join(err, equal("the color of a rank that got no Comm", colors[c.Rank()], -1), part.Close())
		}
		members, err := everyone(ctx, part, c.Rank())
		if err := errors.Join(err, equal("members", members, want[colors[c.Rank()]])); err != nil {
			return err
		}
		return errors.Join(equal("this rank", members[part.Rank()], c.Rank()),
			equal("local place", [2]int{part.LocalRank(), part.LocalSize()}, [2]int{part.Rank(), part.Size()}))
	})
}

// rowsAndColumns runs fn on both of a rank's Comms in a grid that is three wide, at once.
func rowsAndColumns(fn ranktest.Func) ranktest.Func {
	return func(ctx context.Context, c *collective.Comm) error {
		row, rowErr := c.Split(ctx, c.Rank()/3, -c.Rank())
		column, columnErr := c.Split(ctx, c.Rank()%3, 0)
		if err := errors.Join(rowErr, columnErr); err != nil {
			return err
		}
		var both errgroup.Group
		for _, part := range []*collective.Comm{row, column} {
			both.Go(func() error {
				twin, err := part.Dup(ctx)
				if err != nil {
					return err
				}
				return errors.Join(part.Close(), fn(ctx, twin), twin.Close())
			})
		}
		return both.Wait()
	}
}

func TestCommsFromSplitCarryEverything(t *testing.T) {
	on := func(memory ranktest.Memory) ranktest.Func {
		return rowsAndColumns(func(ctx context.Context, c *collective.Comm) error {
			return errors.Join(ranktest.Ring(ctx, c, memory, memory, elem.TypeInt32, 3),
				ranktest.Ring(ctx, c, memory, memory, elem.TypeInt32, 30_000), ranktest.Sweep(ctx, c, memory, 1, 9001))
		})
	}
	for _, memory := range []ranktest.Memory{ranktest.Heap, ranktest.Alloc} {
		t.Run(string(memory), func(t *testing.T) { ranks(5).OnHost(t, on(memory)) })
	}
	inBothModes(t, func(t *testing.T, mode collective.Option) { ranks(5, mode).OnGPUProcesses(t, on(ranktest.Device)) })
}

func TestCommsAreIsolated(t *testing.T) {
	ranks(2).OnHost(t, func(ctx context.Context, c *collective.Comm) error {
		twin, err := c.Dup(ctx)
		if err != nil {
			return err
		}
		comms, peer := [2]*collective.Comm{c, twin}, 1-c.Rank()
		for _, size := range []int{1, large} {
			var requests []*collective.Request
			var got [2][]byte
			for i := range comms {
				got[1-i] = make([]byte, size)
				requests = append(requests, comms[i].Isend(collective.Slice(bytes.Repeat([]byte{byte(1 + i)}, size)), peer, 0),
					comms[1-i].Irecv(collective.Slice(got[1-i]), collective.AnySource, collective.AnyTag))
			}
			err = errors.Join(err, collective.Waitall(ctx, requests...), equal("messages", [2]byte{got[0][0], got[1][0]}, [2]byte{1, 2}))
		}
		// The ranks start these in opposite orders.
		sums, first := [2]int{1, 10}, c.Rank()
		start := func(i int) *collective.Request {
			return comms[i].Iallreduce(collective.Value(&sums[i]), collective.Value(&sums[i]), collective.Sum)
		}
		return errors.Join(err, collective.Waitall(ctx, start(first), start(1-first)), equal("sums", sums, [2]int{2, 20}))
	})
}

func TestClosingOneCommLeavesTheRest(t *testing.T) {
	ranks(2).OnHost(t, func(ctx context.Context, c *collective.Comm) error {
		part, err := c.Split(ctx, 0, -c.Rank())
		if err != nil {
			return err
		}
		big := collective.Slice(make([]byte, large))
		if c.Rank() == 0 {
			recv, send := part.Irecv(big, 0, 0), part.Isend(big, 0, 1)
			closed := func(err error) error { return ranktest.Expect(err, collective.ErrClosed) }
			return errors.Join(part.Send(ctx, collective.Slice([]int{9}), 0, 2), c.Barrier(ctx), part.Close(), part.Close(),
				closed(errorOf(recv.Wait(ctx))), closed(errorOf(send.Wait(ctx))), closed(part.Barrier(ctx)), closed(errorOf(part.Dup(ctx))),
				c.Barrier(ctx))
		}
		var got int
		gone := func(err error) error { return ranktest.Expect(err, collective.ErrPeerFailed, "closed") }
		unmatched := part.Isend(big, 1, 5)
		return errors.Join(c.Barrier(ctx),
			ranktest.Expect(errorOf(part.Recv(ctx, nothing, 1, 3)), collective.ErrPeerFailed, "rank 1 (0 in the job) has closed"),
			gone(errorOf(unmatched.Wait(ctx))), gone(errorOf(part.Recv(ctx, big, 1, 1))), gone(part.Send(ctx, nothing, 1, 0)),
			errorOf(part.Recv(ctx, collective.Value(&got), 1, 2)), equal("message", got, 9),
			gone(errorOf(part.Recv(ctx, nothing, collective.AnySource, 0))), gone(part.Barrier(ctx)), c.Barrier(ctx))
	})
}

func TestClosingTheWorldClosesEveryComm(t *testing.T) {
	ranks(2).OnHost(t, func(ctx context.Context, c *collective.Comm) error {
		twin, err := c.Dup(ctx)
		if err != nil {
			return err
		}
		if c.Rank() == 1 {
			return ranktest.Expect(errorOf(twin.Recv(ctx, nothing, 0, 1)), collective.ErrPeerFailed, "rank 0")
		}
		pending := twin.Isend(collective.Slice(make([]byte, large)), 1, 0)
		return errors.Join(c.Close(), ranktest.Expect(errorOf(pending.Wait(ctx)), collective.ErrClosed),
			ranktest.Expect(twin.Barrier(ctx), collective.ErrClosed), twin.Close())
	})
}

// hearFromAll returns once all that any rank has sent to this one so far has arrived.
func hearFromAll(ctx context.Context, c *collective.Comm) error {
	var requests []*collective.Request
	for rank := range c.Size() {
		requests = append(requests, c.Isend(nothing, rank, 0), c.Irecv(nothing, rank, 0))
	}
	return collective.Waitall(ctx, requests...)
}

func TestMessagesToAClosedCommNeverReachALaterOne(t *testing.T) {
	ranks(2).OnHost(t, func(ctx context.Context, c *collective.Comm) error {
		for round := range 40 {
			part, err := c.Split(ctx, c.Rank()*(round%2), 0)
			if err != nil {
				return err
			}
			var got int
			err = errors.Join(part.Send(ctx, collective.Value(&round), part.Rank(), 0), errorOf(part.Recv(ctx, collective.Value(&got), part.Rank(), 0)))
			// More than one poll takes, to this rank and to another that may have closed.
			for i := range 200 {
				_ = part.Send(ctx, collective.Value(&round), i%part.Size(), 0)
			}
			if err := errors.Join(err, equal("the first message", got, round), part.Close()); err != nil {
				return err
			}
		}
		return nil
	})
}

func TestRevocationStaysWithinItsComm(t *testing.T) {
	ranks(3).OnHost(t, func(ctx context.Context, c *collective.Comm) error {
		// The second Comm gets the board of the first. With rank 1's post left on it,
		// the others' barrier would complete.
		for _, calls := range []bool{c.Rank() == 1, c.Rank() != 1} {
			twin, err := c.Dup(ctx)
			if err != nil {
				return err
			}
			if err := c.Barrier(ctx); err != nil {
				return err
			}
			if calls {
				err = twin.Barrier(briefly(ctx))
			} else {
				_, err = twin.Recv(ctx, nothing, collective.AnySource, 0)
			}
			if err := errors.Join(ranktest.Expect(err, collective.ErrRevoked), twin.Close(), hearFromAll(ctx, c)); err != nil {
				return err
			}
		}
		return nil
	})
}

func TestADeathRevokesOnlyTheCommsThatHeldTheRank(t *testing.T) {
	output, _ := ranks(4).Launch(t, func() {
		collective.Main(func(ctx context.Context, c *collective.Comm) error {
			half, err := c.Split(ctx, c.Rank()/2, 0)
			if err := errors.Join(err, c.Barrier(ctx)); err != nil && !errors.Is(err, collective.ErrPeerFailed) {
				return err
			}
			if c.Rank() == 3 {
				return syscall.Kill(os.Getpid(), syscall.SIGKILL)
			}
			_, err = c.Recv(ctx, nothing, 3, 0)
			fmt.Printf("world failed: %t, half: %v\n", errors.Is(err, collective.ErrPeerFailed), half.Barrier(ctx))
			return nil
		})
	})
	for _, want := range []string{"[0] world failed: true, half: <nil>", "[1] world failed: true, half: <nil>", "rank 1 (3 in the job) ended"} {
		if !strings.Contains(output, want) {
			t.Errorf("the output lacks %q:\n%s", want, output)
		}
	}
}

// dupOrSplit has rank 0 disagree with the rest.
func dupOrSplit(ctx context.Context, c *collective.Comm) (*collective.Comm, error) {
	if c.Rank() == 0 {
		return c.Dup(ctx)
	}
	return c.Split(ctx, 0, 0)
}

func TestDupAndSplitAreCollectives(t *testing.T) {
	ranks(2).Goroutines(t, func(ctx context.Context, c *collective.Comm) error {
		made, err := dupOrSplit(ctx, c)
		return errors.Join(ranktest.Expect(err, collective.ErrMismatch, "called Dup", "called Split"), equal("Comm", made, nil),
			equal("open Comms", c.Stats().Comms, 0), c.Barrier(ctx))
	})
}

// sharedMemory returns the size of the job's file of shared memory, and how much of it takes memory.
func sharedMemory() (size, used int64, err error) {
	descriptors, err := os.ReadDir("/proc/self/fd")
	for _, d := range descriptors {
		path := "/proc/self/fd/" + d.Name()
		if target, _ := os.Readlink(path); strings.HasPrefix(target, "/memfd:gorun ") {
			var stat syscall.Stat_t
			err := syscall.Stat(path, &stat)
			return stat.Size, stat.Blocks * 512, err
		}
	}
	return 0, 0, errors.Join(err, errors.New("no descriptor leads to shared memory"))
}

func TestClosedCommsLeaveNoSharedMemoryBehind(t *testing.T) {
	ranks(3).Processes(t, func(ctx context.Context, c *collective.Comm) error {
		b := collective.Slice(make([]int32, 50_000))
		for range 200 {
			twin, err := c.Dup(ctx)
			if err != nil {
				return err
			}
			if err := errors.Join(twin.Allreduce(ctx, b, b, collective.Sum), twin.Close(), hearFromAll(ctx, c),
				ranktest.Expect(errorOf(dupOrSplit(ctx, c)), collective.ErrMismatch)); err != nil {
				return err
			}
		}
		// One Comm takes over a MiB, and a few may be on their way out.
		size, used, err := sharedMemory()
		if maps, _ := os.ReadFile("/proc/self/maps"); size > 64<<20 || used > 16<<20 || bytes.Count(maps, []byte("memfd:gorun")) > 2 {
			return fmt.Errorf("shared memory is %d bytes long, takes %d, and is mapped thus:\n%s", size, used, maps)
		}
		return err
	})
}

func TestCommsCostNoGPUMemory(t *testing.T) {
	ranks(2).OnGPUProcesses(t, func(ctx context.Context, c *collective.Comm) error {
		before, err := freeMemory(ctx, c)
		for range 400 {
			err = errors.Join(err, errorOf(c.Dup(ctx)), errorOf(c.Split(ctx, 0, -c.Rank())))
		}
		after, afterErr := freeMemory(ctx, c)
		return errors.Join(err, afterErr, equal("free memory", after, before), equal("open Comms", c.Stats().Comms, 800))
	})
}

func TestOneWarningNamesTheLineThatLeaksComms(t *testing.T) {
	var log bytes.Buffer
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
	var leaky int
	ranks(1).Goroutines(t, func(ctx context.Context, c *collective.Comm) (err error) {
		for step := range 2100 {
			if step == 999 {
				err = errors.Join(err, equal("the log, with 999 open", log.String(), ""))
			}
			// This line makes the thousandth, but is not to blame.
			tidy, splitErr := c.Split(ctx, 0, 0)
			if splitErr != nil {
				return splitErr
			}
			_, _, leaky, _ = runtime.Caller(0)
			err = errors.Join(err, tidy.Close(), errorOf(c.Dup(ctx)))
		}
		return err
	})
	if text := log.String(); strings.Count(text, "\n") != 1 || !strings.Contains(text, fmt.Sprintf("split_test.go:%d made_there=999", leaky+1)) {
		t.Errorf("the log should name line %d, once:\n%s", leaky+1, text)
	}
}
