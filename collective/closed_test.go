package collective_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/ranktest"
)

// Closing the world unmaps the links, so no later call may need a poll to end.
func TestEveryCallEndsAtOnceAfterTheWorldIsClosed(t *testing.T) {
	ranks(1).Goroutines(t, func(ctx context.Context, c *collective.Comm) error {
		g, err := c.Grid(ctx, []int{1}, []bool{true})
		if err != nil {
			return err
		}
		b := collective.Slice(make([]int, 4)).Parts(1, 1, 1, 1)
		if err := g.Send(ctx, b[0], 0, 0); err != nil {
			return err
		}
		claimed, err := g.Claim(ctx, 0, 0)
		persistent := g.RecvInit(b[0], 0, 0)
		if err := errors.Join(err, c.Close(), persistent.Start()); err != nil {
			return err
		}
		for i, r := range []*collective.Request{
			persistent, claimed.Irecv(b[0]), g.Isend(b[0], 0, 0), g.Issend(b[0], 0, 0), g.Irecv(b[0], 0, 0),
			g.Iscan(b[0], b[0], collective.Sum), g.Ialltoallv(b[:1], b[1:2]), g.Iexchange(b[:2], b[2:]),
		} {
			if !r.Test() {
				return fmt.Errorf("request %d is in flight", i)
			}
			err = errors.Join(err, ranktest.Expect(errorOf(r.Wait(ctx)), collective.ErrClosed))
		}
		_, _, iprobeErr := g.Iprobe(0, 0)
		for _, got := range []error{
			iprobeErr, errorOf(g.Probe(ctx, 0, 0)), errorOf(g.Claim(ctx, 0, 0)), g.Ssend(ctx, b[0], 0, 0),
			errorOf(g.Sendrecv(ctx, b[0], 0, 0, b[1], 0, 0)), g.Scan(ctx, b[0], b[0], collective.Sum),
			g.Alltoallv(ctx, b[:1], b[1:2]), g.Exchange(ctx, b[:2], b[2:]), errorOf(g.Sub(ctx, 0)),
		} {
			err = errors.Join(err, ranktest.Expect(got, collective.ErrClosed))
		}
		return errors.Join(err, ranktest.Expect(g.Exchange(ctx, nil, nil), collective.ErrInvalid), g.Close())
	})
}
