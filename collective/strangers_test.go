package collective_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/ranktest"
	"github.com/gorun-hpc/gorun/internal/setup"
)

// Among eight ranks, neither a Dup nor the watch for deaths has rank 0 talk to this one.
const strangerRanks, strangerRank = 8, 5

func cutInto(machines int) collective.Option {
	return func(s *setup.Setup) { s.PretendMachines = machines }
}

// withinSeconds makes a quick failure of what would be a hang.
func withinSeconds(fn ranktest.Func) ranktest.Func {
	return func(ctx context.Context, c *collective.Comm) error {
		ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
		defer cancel()
		return fn(ctx, c)
	}
}

var waysToAwaitAStranger = map[string]ranktest.Func{
	"Recv": func(ctx context.Context, c *collective.Comm) error {
		return errorOf(c.Recv(ctx, nothing, strangerRank, 0))
	},
	"Probe": func(ctx context.Context, c *collective.Comm) error { return errorOf(c.Probe(ctx, strangerRank, 0)) },
	"Ssend": func(ctx context.Context, c *collective.Comm) error { return c.Ssend(ctx, nothing, strangerRank, 0) },
	"Send": func(ctx context.Context, c *collective.Comm) error {
		return c.Send(ctx, collective.Slice(make([]byte, large)), strangerRank, 0)
	},
	"Done": func(ctx context.Context, c *collective.Comm) error {
		r := c.Irecv(nothing, strangerRank, 0)
		return errors.Join(await(ctx, r.Done()), errorOf(r.Wait(ctx)))
	},
	"Test": func(ctx context.Context, c *collective.Comm) error {
		r := c.Irecv(nothing, strangerRank, 0)
		for !r.Test() && ctx.Err() == nil {
			runtime.Gosched()
		}
		return errorOf(r.Wait(ctx))
	},
	"Iprobe": func(ctx context.Context, c *collective.Comm) (err error) {
		for err == nil && ctx.Err() == nil {
			_, _, err = c.Iprobe(strangerRank, 0)
		}
		return err
	},
}

func peerFailedInTime(ctx context.Context, err error, parts ...string) error {
	return errors.Join(ctx.Err(), ranktest.Expect(err, collective.ErrPeerFailed, parts...))
}

func TestWaitingForAStrangerThatCloses(t *testing.T) {
	type scene struct {
		name        string
		machines    int
		world, late bool // what the stranger closes, and whether it has been asked by then
	}
	for _, s := range []scene{
		{"comm-nearby", 1, false, false}, {"comm", 8, false, false}, {"comm-late", 4, false, true},
		{"world", 8, true, false}, {"world-late", 8, true, true},
	} {
		for way, wait := range waysToAwaitAStranger {
			t.Run(s.name+"/"+way, func(t *testing.T) {
				over := make(chan struct{})
				ranks(strangerRanks, cutInto(s.machines)).Goroutines(t, withinSeconds(func(ctx context.Context, c *collective.Comm) error {
					twin, err := c.Dup(ctx)
					switch {
					case err != nil:
					case c.Rank() == 0:
						defer close(over)
						return peerFailedInTime(ctx, wait(ctx, twin), "rank 5")
					case c.Rank() == strangerRank:
						if s.late {
							time.Sleep(40 * time.Millisecond)
						}
						err = map[bool]*collective.Comm{false: twin, true: c}[s.world].Close()
					}
					return errors.Join(err, await(ctx, over))
				}))
			})
		}
	}
}

func TestCollectivesAndWildcardsNoticeStrangersThatClose(t *testing.T) {
	for _, machines := range []int{1, 2, 8} {
		t.Run(fmt.Sprint(machines, "-machines"), func(t *testing.T) {
			ranks(strangerRanks, cutInto(machines)).Goroutines(t, withinSeconds(func(ctx context.Context, c *collective.Comm) error {
				for _, delay := range []time.Duration{0, 30 * time.Millisecond} {
					first, firstErr := c.Dup(ctx)
					second, secondErr := c.Dup(ctx)
					if err := errors.Join(firstErr, secondErr); err != nil {
						return err
					}
					var err error
					if c.Rank() == strangerRank {
						time.Sleep(delay)
					} else {
						err = peerFailedInTime(ctx, first.Barrier(ctx), "rank 5 has closed")
					}
					if err = errors.Join(err, first.Close()); c.Rank() == 0 {
						err = errors.Join(err, peerFailedInTime(ctx, errorOf(second.Recv(ctx, nothing, collective.AnySource, 0)), "all other ranks"))
					}
					if err := errors.Join(err, second.Close(), c.Barrier(ctx)); err != nil {
						return err
					}
				}
				return nil
			}))
		})
	}
}

func TestRevocationPassesMembersThatHaveClosed(t *testing.T) {
	// All that rank 0 tells at first have closed the Comm, and it closes too.
	over := make(chan struct{})
	ranks(strangerRanks, cutInto(8)).Goroutines(t, withinSeconds(func(ctx context.Context, c *collective.Comm) error {
		twin, err := c.Dup(ctx)
		if err != nil {
			return err
		}
		if c.Rank() != 0 && c.Rank() != strangerRank {
			err = twin.Close()
		}
		switch err = errors.Join(err, c.Barrier(ctx)); c.Rank() {
		case 0:
			ended, cancel := context.WithCancel(ctx)
			cancel()
			return errors.Join(err, ranktest.Expect(twin.Barrier(ended), collective.ErrRevoked), c.Close())
		case strangerRank:
			defer close(over)
			return errors.Join(err, ranktest.Expect(errorOf(twin.Recv(ctx, nothing, strangerRank, 0)), collective.ErrRevoked, "on rank 0"))
		default:
			return errors.Join(err, await(ctx, over))
		}
	}))
}

func TestWaitingForAStrangerThatDies(t *testing.T) {
	for name, die := range map[string]func(){
		"exits":     func() { os.Exit(0) },
		"is-killed": func() { _ = syscall.Kill(os.Getpid(), syscall.SIGKILL) },
	} {
		t.Run(name, func(t *testing.T) {
			output, _ := ranks(strangerRanks).Launch(t, func() {
				collective.Main(withinSeconds(func(ctx context.Context, c *collective.Comm) error {
					if c.Rank() == strangerRank {
						die()
					}
					if c.Rank() != 0 {
						return peerFailedInTime(ctx, errorOf(c.Recv(ctx, nothing, c.Rank(), 0)), "rank 5")
					}
					var waits errgroup.Group
					for _, wait := range waysToAwaitAStranger {
						waits.Go(func() error { return peerFailedInTime(ctx, wait(ctx, c), "rank 5") })
					}
					fmt.Println("outcome:", waits.Wait())
					return nil
				}), cutInto(8))
			})
			if output != "[0] outcome: <nil>\n" {
				t.Errorf("the ranks printed:\n%s", output)
			}
		})
	}
}

// Ranks 3, 4 and 5 share a machine and end together, and rank 4 has no connection that
// could break. Rank 7 has a Comm with it, and does not wait for it. Rank 2, which was
// watching the machine, has closed before, and that must revoke nothing.
func TestTheEndOfAMachineRevokesCommsElsewhere(t *testing.T) {
	survivors := []int{0, 1, 6, 7, 8}
	ranks(9, cutInto(3)).Processes(t, withinSeconds(func(ctx context.Context, c *collective.Comm) error {
		pair, pairErr := c.Split(ctx, []int{-1, -1, -1, -1, 0, -1, -1, 0, -1}[c.Rank()], 0)
		rest, restErr := c.Split(ctx, []int{0, 0, 0, -1, -1, -1, 0, 0, 0}[c.Rank()], 0)
		pids, err := everyone(ctx, c, os.Getpid())
		if err := errors.Join(err, pairErr, restErr); err != nil {
			return err
		}
		switch c.Rank() {
		case 1:
			err = peerFailedInTime(ctx, errorOf(c.Recv(ctx, nothing, 2, 0)), "rank 2 has closed")
		case 2:
			return nil
		case 4:
			_, _ = c.Recv(ctx, nothing, 3, 0)
			os.Exit(0)
		case 3:
			for _, rank := range append(survivors, 5) {
				err = errors.Join(err, errorOf(c.Recv(ctx, nothing, rank, 0)))
			}
			err = errors.Join(err, c.Send(ctx, nothing, 4, 0))
		}
		if c.Rank() != 3 {
			err = errors.Join(err, c.Send(ctx, nothing, 3, 0))
		}
		switch {
		case err != nil:
			return err
		case !slices.Contains(survivors, c.Rank()):
			_ = eventually(ctx, func() error { return equal("signalling rank 4", syscall.Kill(pids[4], 0), error(syscall.ESRCH)) })
			os.Exit(0)
		case c.Rank() != 7:
			return errorOf(rest.Recv(ctx, nothing, 4, 0))
		}
		err = peerFailedInTime(ctx, errorOf(pair.Recv(ctx, nothing, pair.Rank(), 0)), "(4 in the job)")
		for _, rank := range []int{0, 1, 3, 5} {
			err = errors.Join(err, rest.Send(ctx, nothing, rank, 0))
		}
		return err
	}))
}

func TestRanksThatCloseTogetherAreNotTakenForDead(t *testing.T) {
	for range 5 {
		ranks(strangerRanks, cutInto(8)).Goroutines(t, withinSeconds(func(ctx context.Context, c *collective.Comm) error {
			if c.Rank() != 0 {
				return nil
			}
			// A death would have revoked the world.
			return peerFailedInTime(ctx, errorOf(c.Recv(ctx, nothing, collective.AnySource, 0)), "all other ranks")
		}))
	}
}

// connections counts the established TCP connections of this process.
func connections() (n int, err error) {
	descriptors, err := os.ReadDir("/proc/self/fd")
	for _, d := range descriptors {
		fd, _ := strconv.Atoi(d.Name())
		switch address, _ := syscall.Getpeername(fd); address.(type) {
		case *syscall.SockaddrInet4, *syscall.SockaddrInet6:
			n++
		}
	}
	return n, err
}

func TestConnectionsFollowThePeers(t *testing.T) {
	const size, logSize = 16, 4
	ranks(size, cutInto(size)).Processes(t, withinSeconds(func(ctx context.Context, c *collective.Comm) error {
		// No rank goes on before all have counted, and a token round the ring needs no new connection.
		atMost := func(limit int, after string, err error) error {
			next, previous := (c.Rank()+1)%size, (c.Rank()+size-1)%size
			for lap := range 3 {
				if lap == 1 {
					// Two ranks that dial each other have a spare connection for a moment.
					err = errors.Join(err, eventually(ctx, func() error {
						if n, err := connections(); err != nil || n < 2 || n > limit {
							return errors.Join(err, fmt.Errorf("%d connections after %s, want 2 to %d", n, after, limit))
						}
						return nil
					}))
				}
				if c.Rank() != 0 {
					err = errors.Join(err, errorOf(c.Recv(ctx, nothing, previous, 0)))
				}
				if err = errors.Join(err, c.Send(ctx, nothing, next, 0)); c.Rank() == 0 {
					err = errors.Join(err, errorOf(c.Recv(ctx, nothing, previous, 0)))
				}
			}
			return err
		}
		if err := atMost(2, "a ring", ranktest.Ring(ctx, c, ranktest.Heap, ranktest.Heap, elem.TypeUint8, 100_000)); err != nil {
			return err
		}
		// Of the two neighbours in the ring, one is also a partner.
		if err := atMost(logSize+1, "Allreduce", errorOf(collective.AllreduceValue(ctx, c, 1, collective.Sum))); err != nil {
			return err
		}
		twin, dupErr := c.Dup(ctx)
		half, splitErr := c.Split(ctx, c.Rank()%2, 0)
		if err := errors.Join(dupErr, splitErr); err != nil {
			return err
		}
		return atMost(logSize+1, "Dup, Split and Close", errors.Join(half.Barrier(ctx), twin.Close(), half.Close()))
	}))
}

func TestClosingACommTouchesNoRings(t *testing.T) {
	const size = 32
	ranks(size).Goroutines(t, func(ctx context.Context, c *collective.Comm) error {
		for round := range 10 {
			twin, err := c.Dup(ctx)
			if err == nil && round%2 == 0 {
				err = twin.Barrier(ctx)
			}
			if err := errors.Join(err, twin.Close()); err != nil {
				return err
			}
		}
		err := c.Barrier(ctx)
		if c.Rank() == 0 {
			// The rings would take a page for each pair of ranks, which is 4 MiB.
			length, used, statErr := sharedMemory()
			if err = errors.Join(err, statErr); used > 64<<10 {
				err = errors.Join(err, fmt.Errorf("shared memory is %d bytes long and takes %d", length, used))
			}
		}
		return errors.Join(err, c.Barrier(ctx))
	})
}
