package programs

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"

	"github.com/gorun-hpc/gorun/collective"
)

// A flight is what one step has started on one rank.
type flight struct {
	member  member
	results []*result
	verify  func() error // once all results are in
}

// A result is that of an operation. Until it is in, there is a request.
type result struct {
	request *collective.Request
	status  collective.Status
	err     error
}

// A way is how a rank learns that requests are over.
type way string

const (
	byWait    way = "Wait"
	byWaitall way = "Waitall"
	byWaitany way = "Waitany"
	byTest    way = "Test"
	byDone    way = "Done"
)

var ways = []way{byWait, byWaitall, byWaitany, byTest, byDone}

// A landing completes and verifies a thread's flights.
type landing struct {
	everywhere bool  // and not only on the step's group
	ways       []way // of each rank
}

func (g *generator) landing(on *group, everywhere bool) *landing {
	return &landing{everywhere, times(on.size, func(int) way { return oneOf(g.Rand, ways...) })}
}

func (l *landing) String() string { return fmt.Sprint("completion by ", l.ways) }

func (l *landing) features(note func(string)) {
	for _, w := range l.ways {
		note(string(w))
	}
}

func (l *landing) perform(m member) error {
	var due []flight
	m.flights = slices.DeleteFunc(m.flights, func(f flight) bool {
		lands := l.everywhere || f.member.step.on == m.step.on
		if lands {
			due = append(due, f)
		}
		return lands
	})
	return l.ways[m.rank].land(m.ctx, due...)
}

func (w way) land(ctx context.Context, flights ...flight) error {
	var open []*result
	var requests []*collective.Request
	for _, f := range flights {
		for _, r := range f.results {
			if r.request != nil {
				open, requests = append(open, r), append(requests, r.request)
			}
		}
	}
	reported := w.await(ctx, requests)
	// With this context, Wait gives the result of a request that is over, and cancels any other.
	ended, cancel := context.WithCancelCause(ctx)
	cancel(fmt.Errorf("the request was not over after %s", w))
	failed := false
	for _, r := range open {
		r.status, r.err = r.request.Wait(ended)
		failed = failed || r.err != nil
	}
	for _, f := range flights {
		if err := f.verify(); err != nil {
			return f.member.blame(err)
		}
	}
	if w != byTest && w != byDone && failed != (reported != nil) {
		return fmt.Errorf("%s returned %q, but a second Wait disagrees", w, fmt.Sprint(reported))
	}
	return nil
}

// await returns once the requests are over or ctx is, with the errors that w tells of.
func (w way) await(ctx context.Context, requests []*collective.Request) (err error) {
	if w == byWaitall {
		return collective.Waitall(ctx, requests...)
	}
	for _, r := range slices.Backward(slices.Clone(requests)) {
		var next error
		switch w {
		case byWait:
			_, next = r.Wait(ctx)
		case byWaitany:
			_, _, next = collective.Waitany(ctx, requests)
		case byTest:
			for !r.Test() && ctx.Err() == nil {
				runtime.Gosched()
			}
		case byDone:
			select {
			case <-r.Done():
			case <-ctx.Done():
			}
		}
		err = errors.Join(err, next)
	}
	return err
}
