package collective

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/gorun-hpc/gorun/internal/bootstrap"
	"github.com/gorun-hpc/gorun/internal/errs"
	"github.com/gorun-hpc/gorun/internal/setup"
)

var errGoexit = errors.New("its goroutine exited")

// Run calls fn on n ranks that are goroutines of this process, closes their
// Comms, and returns when all have ended. The first rank to fail ends the
// others' context; Run returns its error, labelled with its rank.
func Run(ctx context.Context, n int, fn func(context.Context, *Comm) error, opts ...Option) error {
	switch {
	case n < 1:
		return failed("Run", errs.Invalidf("%d ranks: there must be at least 1", n))
	case n > bootstrap.MaxRanks:
		return failed("Run", fmt.Errorf("%w: %d ranks: a machine runs at most %d", ErrLimit, n, bootstrap.MaxRanks))
	case fn == nil:
		return failed("Run", errs.Invalidf("the function is nil"))
	}
	s, err := setup.New(opts)
	if err != nil {
		return failed("Run", err)
	}

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var once sync.Once
	var first error
	var ranks sync.WaitGroup
	for rank, job := range bootstrap.Pretending(n, s.Machines) {
		report := func(err error) {
			if err != nil {
				once.Do(func() {
					first = fmt.Errorf("rank %d: %w", rank, err)
					cancel(fmt.Errorf("%w: %s", ErrPeerFailed, first.Error()))
				})
			}
		}
		ranks.Go(func() {
			// A failure is reported before the rank leaves, and so before those that it causes.
			defer job.Leave()
			c, err := join(ctx, job, s, func() {})
			if err != nil {
				report(err)
				return
			}
			err = errGoexit
			defer func() {
				report(err)
				report(c.Close())
			}()
			err = fn(ctx, c)
		})
	}
	ranks.Wait()
	return first
}
