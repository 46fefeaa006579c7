package collective_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/launch"
	"github.com/gorun-hpc/gorun/internal/ranktest"
)

func TestWithoutALauncherTheWorldIsOne(t *testing.T) {
	c, err := collective.Init(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	sum, err := collective.AllreduceValue(t.Context(), c, 5, collective.Sum)
	place := []int{c.Rank(), c.Size(), c.LocalRank(), c.LocalSize()}
	if err := errors.Join(err, equal("sum", sum, 5), equal("place", place, []int{0, 1, 0, 1}), c.Close(), c.Close()); err != nil {
		t.Error(err)
	}
}

func TestCloseFailsWhatIsPendingAndDeliversWhatWasSent(t *testing.T) {
	ranks(2).OnHost(t, func(ctx context.Context, c *collective.Comm) error {
		big := collective.Slice(make([]byte, large))
		if c.Rank() == 0 {
			recv, send := c.Irecv(big, 1, 0), c.Isend(big, 1, 1)
			closed := func(err error) error { return ranktest.Expect(err, collective.ErrClosed) }
			return errors.Join(c.Send(ctx, collective.Slice([]int{9}), 1, 2), c.Close(),
				closed(errorOf(recv.Wait(ctx))), closed(errorOf(send.Wait(ctx))), closed(c.Send(ctx, nothing, 1, 0)),
				closed(c.Barrier(ctx)), closed(errorOf(collective.Alloc[int](c, 1))),
				equal("bytes sent", c.Stats().Transports["shm"].Sent, 8))
		}
		var got int
		gone := func(err error) error { return ranktest.Expect(err, collective.ErrPeerFailed, "closed") }
		return errors.Join(
			gone(errorOf(c.Recv(ctx, nothing, 0, 3))), gone(errorOf(c.Recv(ctx, big, 0, 1))), gone(c.Send(ctx, nothing, 0, 0)),
			errorOf(c.Recv(ctx, collective.Value(&got), 0, 2)), equal("message", got, 9),
			gone(errorOf(c.Recv(ctx, nothing, collective.AnySource, 0))), gone(c.Barrier(ctx)))
	})
}

func TestCloseEndsAnotherGoroutinesCollective(t *testing.T) {
	ranks(2).OnHost(t, func(ctx context.Context, c *collective.Comm) error {
		if c.Rank() == 1 {
			return ranktest.Expect(errorOf(c.Recv(ctx, nothing, 0, 0)), collective.ErrPeerFailed, "rank 0")
		}
		closed := make(chan error)
		time.AfterFunc(10*time.Millisecond, func() { closed <- c.Close() })
		return errors.Join(ranktest.Expect(c.Broadcast(ctx, collective.Slice(make([]byte, large)), 0), collective.ErrClosed), <-closed)
	})
}

func TestRunReportsTheFirstFailure(t *testing.T) {
	cause := errors.New("out of ideas")
	for name, fail := range map[string]func() error{
		"out of ideas":     func() error { return cause },
		"goroutine exited": func() error { runtime.Goexit(); return nil },
	} {
		err := collective.Run(t.Context(), 4, func(ctx context.Context, c *collective.Comm) error {
			if c.Rank() == 2 {
				return fail()
			}
			_, err := c.Recv(ctx, nothing, c.Rank(), 0) // which only the context can end
			if err := ranktest.Expect(err, collective.ErrPeerFailed, "rank 2"); err != nil {
				t.Error(err)
			}
			return err
		})
		if text := fmt.Sprint(err); !strings.HasPrefix(text, "rank 2: ") || !strings.Contains(text, name) ||
			errors.Is(err, cause) != (name == cause.Error()) {
			t.Errorf("Run returned %q", text)
		}
	}
}

func TestTheEndOfAProcessFailsTheOthers(t *testing.T) {
	for _, test := range []struct {
		name         string
		end          func(*collective.Comm) error
		rank, status int
	}{
		{"killed", func(*collective.Comm) error { return syscall.Kill(os.Getpid(), syscall.SIGKILL) }, 1, 137},
		{"error", func(*collective.Comm) error { return errors.New("out of ideas") }, 1, 1},
		{"closes-then-fails", func(c *collective.Comm) error {
			_ = c.Close()
			time.Sleep(50 * time.Millisecond) // so that the others exit first
			os.Exit(3)
			return nil
		}, 1, 3},
	} {
		t.Run(test.name, func(t *testing.T) {
			output, err := ranks(3).Launch(t, func() {
				collective.Main(func(ctx context.Context, c *collective.Comm) error {
					if c.Rank() == 1 {
						return test.end(c)
					}
					b := collective.Slice(make([]float32, large))
					return c.Allreduce(ctx, b, b, collective.Sum)
				})
			})
			failure, _ := errors.AsType[*launch.RankError](err)
			if failure == nil || failure.Rank != test.rank || failure.Status != test.status {
				t.Errorf("the job ended with %v, want rank %d and status %d\n%s", err, test.rank, test.status, output)
			}
			if !strings.Contains(output, "Allreduce: ") || !strings.Contains(output, "peer failed: rank 1") {
				t.Errorf("no survivor names the call and the rank:\n%s", output)
			}
		})
	}
}

func TestInitCanBeRepeatedButNotNested(t *testing.T) {
	output, err := ranks(2).Launch(t, func() {
		ctx := context.Background()
		once := func() error {
			c, err := collective.Init(ctx)
			if err != nil {
				return err
			}
			return errors.Join(invalid(errorOf(collective.Init(ctx)), "already"), ranktest.Sweep(ctx, c, ranktest.Heap, 3), c.Close())
		}
		mode := map[string]collective.GPUMode{"0": collective.Aware, "1": collective.Staged}[os.Getenv("GORUN_RANK")]
		_, disagreement := collective.Init(ctx, collective.WithGPUMode(mode))
		if err := errors.Join(ranktest.Expect(disagreement, collective.ErrMismatch, "aware", "staged"), once(), once()); err != nil {
			panic(err)
		}
	})
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}

func TestRunLeavesNothingBehind(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	held := func() string {
		ranks(3).Simulated(t, func(ctx context.Context, c *collective.Comm) error {
			return errors.Join(ranktest.Sweep(ctx, c, ranktest.Alloc, 10_000), ranktest.Sweep(ctx, c, ranktest.Device, 10),
				ranktest.Ring(ctx, c, ranktest.Device, ranktest.Heap, elem.TypeUint8, 10))
		})
		descriptors, err := os.ReadDir("/proc/self/fd")
		maps, mapsErr := os.ReadFile("/proc/self/maps")
		if err := errors.Join(err, mapsErr); err != nil {
			t.Fatal(err)
		}
		return fmt.Sprint(len(descriptors), " descriptors and ", strings.Count(string(maps), "memfd:gorun"), " mappings")
	}
	first := held()
	for range 5 {
		if now := held(); now != first {
			t.Fatalf("the process holds %s, and held %s", now, first)
		}
	}
}

func TestAllocUnderResourceLimits(t *testing.T) {
	ranks(2).Processes(t, func(ctx context.Context, c *collective.Comm) error {
		const limit = 64 << 20
		return errors.Join(syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: limit, Max: limit}),
			ranktest.Ring(ctx, c, ranktest.Alloc, ranktest.Alloc, elem.TypeUint8, 9*large),
			ranktest.Expect(errorOf(collective.Alloc[byte](c, limit+1)), collective.ErrLimit, "ulimit -f"))
	})
}

func TestAPanicInACallDoesNotBlockClose(t *testing.T) {
	ranks(1).Goroutines(t, func(_ context.Context, c *collective.Comm) error {
		var missing context.Context
		panics := func(call func() error) (panicked bool) {
			defer func() { panicked = recover() != nil }()
			_ = call()
			return false
		}
		return errors.Join(equal("Barrier panics", panics(func() error { return c.Barrier(missing) }), true),
			equal("Wait panics", panics(func() error { return collective.Waitall(missing, c.Irecv(nothing, 0, 0)) }), true),
			equal("Dup panics", panics(func() error { return errorOf(c.Dup(missing)) }), true),
			c.Close())
	})
}

func TestAlloc(t *testing.T) {
	var kept []int
	var comm *collective.Comm
	ranks(1).Goroutines(t, func(_ context.Context, c *collective.Comm) (err error) {
		comm = c
		for range 2 {
			s, allocErr := collective.Alloc[int](c, 5000)
			err = errors.Join(err, allocErr, equal("new memory", s, make([]int, 5000)))
			s[0], s[4999] = 1, 1
			err = errors.Join(err, invalid(collective.Free(c, s[1:]), "Free"), collective.Free(c, s[:0]), invalid(collective.Free(c, s)))
		}
		empty, emptyErr := collective.Alloc[int](c, 0)
		kept, _ = collective.Alloc[int](c, 1)
		kept[0] = 7
		return errors.Join(err, emptyErr, collective.Free(c, empty),
			invalid(collective.Free(c, make([]int, 1))), invalid(errorOf(collective.Alloc[int](c, -1)), "Alloc", "-1"),
			ranktest.Expect(errorOf(collective.Alloc[int](c, 1<<50)), collective.ErrLimit),
			ranktest.Expect(errorOf(collective.Alloc[int](c, 1<<62)), collective.ErrLimit))
	})
	if err := errors.Join(equal("memory after Close", kept[0], 7), collective.Free(comm, kept)); err != nil {
		t.Error(err)
	}
}
