package ucx_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/ranktest"
	"github.com/gorun-hpc/gorun/internal/ucx/ucxtest"
	"github.com/gorun-hpc/gorun/transport"
	"github.com/gorun-hpc/gorun/transport/ucx"
)

func die() { _ = syscall.Kill(os.Getpid(), syscall.SIGKILL) }

// survive runs two ranks that have met, of which the second dies. The first must get
// an error that says so, and then be able to close.
func survive(t *testing.T, fn ranktest.Func) {
	job := spread(2)
	output, _ := job.Launch(t, func() {
		signal.Ignore(syscall.SIGTERM) // with which the launcher would end the survivor
		collective.Main(func(ctx context.Context, c *collective.Comm) error {
			if err := meet(ctx, c); err != nil {
				return err
			}
			err := ranktest.Expect(fn(ctx, c), collective.ErrPeerFailed, "rank 1")
			// A death, unlike a Close, revokes the Comm.
			err = errors.Join(err, ranktest.Expect(errorOf(c.Recv(ctx, nothing, 0, 0)), collective.ErrRevoked, "has died"))
			fmt.Println("survived:", errors.Join(err, c.Close()))
			return nil
		}, job.Options...)
	})
	if !strings.Contains(output, "survived: <nil>") {
		t.Errorf("the survivor said:\n%s", output)
	}
}

func TestClusterAKilledPeerFailsAWait(t *testing.T) {
	onBackEnds(t, func(t *testing.T) {
		survive(t, func(ctx context.Context, c *collective.Comm) error {
			if c.Rank() == 1 {
				time.Sleep(20 * time.Millisecond) // for the other to fall asleep
				die()
			}
			return errorOf(c.Recv(ctx, nothing, 1, 0))
		})
	})
}

func TestClusterAKilledPeerFailsAMove(t *testing.T) {
	onBackEnds(t, func(t *testing.T) {
		for sender := range 2 {
			t.Run(fmt.Sprint("from-", sender), func(t *testing.T) {
				survive(t, func(ctx context.Context, c *collective.Comm) (err error) {
					b := make([]byte, 32*large)
					for round := 0; err == nil; round++ {
						if round == 1 && c.Rank() == 1 {
							time.AfterFunc(2*time.Millisecond, die)
						}
						if c.Rank() == sender {
							err = c.Send(ctx, collective.Slice(b), 1-sender, 0)
						} else {
							_, err = c.Recv(ctx, collective.Slice(b), sender, 0)
						}
					}
					return err
				})
			})
		}
	})
}

func TestClusterCloseOutlastsAPeerThatIsKilled(t *testing.T) {
	onBackEnds(t, func(t *testing.T) {
		job := spread(2)
		output, _ := job.Launch(t, func() {
			signal.Ignore(syscall.SIGTERM)
			collective.Main(func(ctx context.Context, c *collective.Comm) error {
				pid, err := collective.AllreduceValue(ctx, c, int64(c.Rank()*os.Getpid()), collective.Sum)
				if err != nil || c.Rank() == 1 {
					time.Sleep(never)
					return err
				}
				// It is stopped first, so that Close has to wait for it.
				err = errors.Join(syscall.Kill(int(pid), syscall.SIGSTOP), c.Send(ctx, nothing, 1, 0))
				time.Sleep(20 * time.Millisecond)
				time.AfterFunc(50*time.Millisecond, func() { _ = syscall.Kill(int(pid), syscall.SIGKILL) })
				fmt.Println("closed:", errors.Join(err, c.Close()))
				return nil
			}, job.Options...)
		})
		if !strings.Contains(output, "closed: <nil>") {
			t.Errorf("the survivor said:\n%s", output)
		}
	})
}

func TestClusterAPeerThatClosedBeforeFirstContactIsReported(t *testing.T) {
	onBackEnds(t, func(t *testing.T) {
		ends := makeEnds(t, []int{0, 1}, func(int) ucx.Options { return member })
		if err := errors.Join(ends[0].err, ends[1].err, ends[1].made.Close()); err != nil {
			t.Fatal(err)
		}
		ends[1].made = nil
		l := ends[0].link()
		l.Send(1, transport.Header{}, nil)
		eventually(t, "it has left", func() bool { l.Poll(ends[0]); return len(ends[0].left) > 0 })
		if l.Died(1) {
			t.Error("it is taken for dead")
		}
	})
}

func TestClusterSendsEndWhileTheReceiverComputes(t *testing.T) {
	onBackEnds(t, func(t *testing.T) {
		closed := make(chan error, 1)
		const count = 200 // which is several windows
		spread(2).Goroutines(t, func(ctx context.Context, c *collective.Comm) (err error) {
			b := make([]byte, 16<<10)
			if c.Rank() == 0 {
				for i := 0; i < count && err == nil; i++ {
					b[0] = byte(i)
					err = c.Send(ctx, collective.Slice(b), 1, 0)
				}
				closed <- errors.Join(err, c.Close())
				return nil
			}
			err = <-closed
			for i := 0; i < count && err == nil; i++ {
				if _, err = c.Recv(ctx, collective.Slice(b), 0, 0); err == nil && b[0] != byte(i) {
					err = fmt.Errorf("message %d came in place of %d", b[0], i)
				}
			}
			return errors.Join(err, ranktest.Expect(errorOf(c.Recv(ctx, nothing, 0, 0)), collective.ErrPeerFailed, "closed"))
		})
	})
}

func TestClusterOnlyThoseWithTheSecretAreHeard(t *testing.T) {
	ucxtest.Require(t)
	ends := makeEnds(t, []int{0, 1, 2}, func(rank int) ucx.Options {
		if rank == 2 {
			return ucx.Options{Secret: []byte("another job's")}
		}
		return member
	})
	host, friend, stranger := ends[0], ends[1], ends[2]
	stranger.link().Send(0, transport.Header{A: 2}, nil)
	eventually(t, "the stranger's frame has left", func() bool { return ucx.Quiet(stranger.made) })
	friend.link().Send(0, transport.Header{A: 1}, nil)
	eventually(t, "a frame comes", func() bool { host.link().Poll(host); return len(host.frames) > 0 })
	if host.link().Poll(host); len(host.frames) != 1 || host.frames[0].A != 1 {
		t.Errorf("got frames %v, want only the member's", host.frames)
	}
}

func TestClusterDiallingARankThatHasClosedPrintsNothing(t *testing.T) {
	ucxtest.Require(t)
	job := spread(6)
	output, err := job.Launch(t, func() {
		collective.Main(func(ctx context.Context, c *collective.Comm) error {
			if c.Rank() > 0 {
				return nil
			}
			time.Sleep(200 * time.Millisecond)
			return ranktest.Expect(errorOf(c.Recv(ctx, nothing, collective.AnySource, 0)), collective.ErrPeerFailed)
		}, job.Options...)
	})
	if err != nil || output != "" {
		t.Errorf("got %v, and the output:\n%s", err, output)
	}
}
