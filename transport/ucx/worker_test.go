package ucx_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/ranktest"
	libucx "github.com/gorun-hpc/gorun/internal/ucx"
	"github.com/gorun-hpc/gorun/internal/ucx/ucxtest"
	"github.com/gorun-hpc/gorun/transport"
	"github.com/gorun-hpc/gorun/transport/ucx"
)

// These tests have UCX do what RDMA hardware may, and its sockets never do.

func wrapped(wrap func(rank int, w libucx.Worker) libucx.Worker) ranktest.Job {
	return ranktest.Job{Ranks: 2, Options: []collective.Option{
		collective.WithPretendMachines(2),
		collective.WithTransport(func(ctx context.Context, env transport.Env) (transport.Transport, error) {
			made, err := ucx.New(member)(ctx, env)
			if err == nil {
				ucx.Wrap(made, func(w libucx.Worker) libucx.Worker { return wrap(env.Rank(), w) })
			}
			return made, err
		}),
	}}
}

// A reverser delivers each burst of messages backwards.
type reverser struct {
	libucx.Worker
	reversed *atomic.Int64
}

func (r *reverser) Progress(h libucx.Handler) (moved bool) {
	holder := holder{Handler: h}
	for r.Worker.Progress(&holder) {
		moved = true
	}
	for i, m := range slices.Backward(holder.held) {
		r.reversed.Add(int64(min(i, 1)))
		h.Message(m)
	}
	return moved
}

type holder struct {
	libucx.Handler
	held []libucx.Message
}

func (h *holder) Message(m libucx.Message) { h.held = append(h.held, m) }

func TestClusterMessagesThatOvertakeArePutInOrder(t *testing.T) {
	ucxtest.Require(t)
	var reversed atomic.Int64
	job := wrapped(func(_ int, w libucx.Worker) libucx.Worker { return &reverser{Worker: w, reversed: &reversed} })
	job.Goroutines(t, func(ctx context.Context, c *collective.Comm) (err error) {
		for i := 0; i < 1000 && err == nil; i++ {
			b := []int64{int64(i)}
			if c.Rank() == 0 {
				err = c.Send(ctx, collective.Slice(b), 1, 0)
			} else if _, err = c.Recv(ctx, collective.Slice(b), 0, 0); err == nil && b[0] != int64(i) {
				err = fmt.Errorf("message %d came in place of %d", b[0], i)
			}
		}
		return err
	})
	if reversed.Load() == 0 {
		t.Error("no message overtook another")
	}
}

// A registrar counts regions, and can refuse them.
type registrar struct {
	libucx.Worker
	refuses    bool
	made, live atomic.Int64
}

func (r *registrar) Map(s libucx.Span, writable bool) (*libucx.Region, error) {
	if r.refuses {
		return nil, errors.New("the limit on locked memory is reached")
	}
	r.live.Add(1)
	r.made.Add(1)
	return r.Worker.Map(s, writable)
}

func (r *registrar) Unmap(region *libucx.Region) {
	r.Worker.Unmap(region)
	r.live.Add(-1)
}

func TestClusterABufferIsRegisteredOnlyWhileItMoves(t *testing.T) {
	ucxtest.Require(t)
	for refuser := -1; refuser < 2; refuser++ {
		var registrars [2]registrar
		wrapped(func(rank int, w libucx.Worker) libucx.Worker {
			registrars[rank].Worker, registrars[rank].refuses = w, rank == refuser
			return &registrars[rank]
		}).Goroutines(t, func(ctx context.Context, c *collective.Comm) error {
			for range 5 {
				if err := ranktest.Ring(ctx, c, ranktest.Heap, ranktest.Alloc, elem.TypeUint8, large); err != nil {
					return err
				}
				if live := registrars[c.Rank()].live.Load(); live != 0 {
					return fmt.Errorf("%d regions outlive their messages", live)
				}
				if err := meet(ctx, c); err != nil {
					return err
				}
			}
			if moved := c.Stats().Transports["ucx"].SingleCopy; (moved > 0) != (refuser < 0) {
				return fmt.Errorf("%d bytes were moved, where rank %d cannot register", moved, refuser)
			}
			return nil
		})
	}
}

func TestClusterClosingInMidMoveLeavesNoBufferToUCX(t *testing.T) {
	ucxtest.Require(t)
	for closer := range 2 {
		var registrars [2]registrar
		wrapped(func(rank int, w libucx.Worker) libucx.Worker {
			registrars[rank].Worker = w
			return &registrars[rank]
		}).Goroutines(t, func(ctx context.Context, c *collective.Comm) error {
			twin, err := c.Dup(ctx)
			if err != nil {
				return err
			}
			b := collective.Slice(make([]byte, 32*large))
			var r *collective.Request
			if c.Rank() == 0 {
				r = twin.Isend(b, 1, 0)
			} else {
				r = twin.Irecv(b, 0, 0)
			}
			if c.Rank() == closer {
				for registrars[0].made.Load() == 0 && ctx.Err() == nil {
					time.Sleep(100 * time.Microsecond)
				}
				err = twin.Close()
			}
			_, _ = r.Wait(ctx) // either outcome is right
			if live := registrars[c.Rank()].live.Load(); live != 0 {
				return fmt.Errorf("rank %d closed, and the request ended with %d regions left", closer, live)
			}
			return errors.Join(err, twin.Close(), meet(ctx, c))
		})
	}
}
