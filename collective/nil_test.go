package collective_test

import (
	"context"
	"errors"
	"testing"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/ranktest"
)

// MPI_Waitany keeps a persistent request in its array, so a ported loop starts the slice
// again. If that did nothing, the loop would run on with the data of its first round.
func TestStartingWhatWaitanyHasClearedIsRefused(t *testing.T) {
	err := collective.Run(t.Context(), 1, func(ctx context.Context, c *collective.Comm) error {
		reqs := []*collective.Request{c.RecvInit(nothing, collective.ProcNull, 0)}
		return errors.Join(
			collective.Startall(reqs...), waitanyError(collective.Waitany(ctx, reqs)),
			ranktest.Expect(reqs[0].Start(), collective.ErrInvalid, "Waitany"),
			ranktest.Expect(collective.Startall(reqs...), collective.ErrInvalid, "Waitany"))
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestClosingAGridThatWasRefused(t *testing.T) {
	err := collective.Run(t.Context(), 3, func(ctx context.Context, c *collective.Comm) error {
		g, err := c.Grid(ctx, []int{2, 2}, nil)
		return errors.Join(ranktest.Expect(err, collective.ErrInvalid), g.Close())
	})
	if err != nil {
		t.Fatal(err)
	}
}
