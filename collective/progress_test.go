package collective_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/ranktest"
	"github.com/gorun-hpc/gorun/transport"
	"github.com/gorun-hpc/gorun/transport/host"
)

// balkyLink is shared memory that can be told to have no room for one frame.
type balkyLink struct {
	*host.Shm
	balk *atomic.Bool
}

func (l balkyLink) Send(peer int, h transport.Header, payload []byte) bool {
	return !l.balk.Swap(false) && l.Shm.Send(peer, h, payload)
}

// A call that ends at once may still owe the peer a frame. The frame has to get
// there although the rank makes no further call.
func TestAnAnswerLeavesAfterItsCallHasReturned(t *testing.T) {
	big := collective.Slice(make([]byte, large))
	for name, test := range map[string]struct {
		start  func(*collective.Comm) *collective.Request
		answer func(context.Context, *collective.Comm) error
		want   error
	}{
		"rejection": {
			start: func(c *collective.Comm) *collective.Request { return c.Isend(big, 0, 0) },
			answer: func(ctx context.Context, c *collective.Comm) error {
				return ranktest.Expect(errorOf(c.Recv(ctx, nothing, 1, 0)), collective.ErrTruncated)
			},
		},
		"revocation": {
			start: func(c *collective.Comm) *collective.Request { return c.Irecv(nothing, 0, 0) },
			answer: func(ctx context.Context, c *collective.Comm) error {
				ended, cancel := context.WithCancel(ctx)
				cancel()
				return ranktest.Expect(c.Barrier(ended), collective.ErrRevoked)
			},
			want: collective.ErrRevoked,
		},
	} {
		t.Run(name, func(t *testing.T) {
			var balk [2]atomic.Bool
			heard := make(chan struct{})
			balky := collective.WithTransport(func(ctx context.Context, env transport.Env) (transport.Transport, error) {
				shm, err := host.NewShm(host.ShmOptions{})(ctx, env)
				if err != nil {
					return nil, err
				}
				return balkyLink{shm.(*host.Shm), &balk[env.Rank()]}, nil
			})
			ranks(2, balky).Goroutines(t, func(ctx context.Context, c *collective.Comm) error {
				if c.Rank() == 1 {
					defer close(heard)
					r := test.start(c)
					if err := errors.Join(c.Send(ctx, nothing, 0, 1), collective.Waitall(ctx, r)); !errors.Is(err, test.want) {
						return errors.Join(errors.New("the request ended in another way"), err)
					}
					return nil
				}
				err := errorOf(c.Recv(ctx, nothing, 1, 1))
				time.Sleep(150 * time.Millisecond) // past the spare wake-up that follows a ring's first use
				balk[0].Store(true)
				return errors.Join(err, test.answer(ctx, c), await(ctx, heard))
			})
		})
	}
}

func TestTransfersAdvanceWhileARankComputes(t *testing.T) {
	withAndWithoutSingleCopy(t, func(t *testing.T, allowed bool) {
		for idle, name := range []string{"sender", "receiver"} {
			t.Run(name, func(t *testing.T) {
				finished := make(chan struct{})
				content := ranktest.Pattern(elem.TypeUint8, 8*large, 0)
				ranks(2, collective.WithSingleCopy(allowed)).Goroutines(t, func(ctx context.Context, c *collective.Comm) error {
					got := content
					var r *collective.Request
					if c.Rank() == 0 {
						r = c.Isend(collective.Slice(content), 1, 0)
					} else {
						got = make([]byte, len(content))
						r = c.Irecv(collective.Slice(got), 0, 0)
					}
					if c.Rank() != idle {
						defer close(finished)
					} else if err := await(ctx, finished); err != nil {
						return err
					}
					return errors.Join(collective.Waitall(ctx, r), equal("message", got, content))
				})
			})
		}
	})
}

func TestSmallSendsDoNotWaitForAComputingReceiver(t *testing.T) {
	const messages = 5000 // many times what a ring holds
	sent := make(chan struct{})
	ranks(2).Goroutines(t, func(ctx context.Context, c *collective.Comm) (err error) {
		if c.Rank() == 0 {
			defer close(sent)
			for i := 0; i < messages && err == nil; i++ {
				err = c.Send(ctx, collective.Slice([]int{i}), 1, 0)
			}
			return err
		}
		err = await(ctx, sent)
		for i := 0; i < messages && err == nil; i++ {
			var got int
			_, err = c.Recv(ctx, collective.Value(&got), 0, 0)
			err = errors.Join(err, equal("message", got, i))
		}
		return err
	})
}
