package engine

import (
	"context"
	"fmt"

	"github.com/gorun-hpc/gorun/internal/errs"
	"github.com/gorun-hpc/gorun/transport"
)

// await returns once r is done. Even a request that was done at once may have
// left frames behind, so every wait ends by handing over.
func (e *Engine) await(ctx context.Context, r *Request) {
	// A reply that is about to come is worth keeping the lock for.
	for polls := e.crowding.eagerPolls(); polls > 0 && !r.done; polls-- {
		if e.progress() != transport.Waiting {
			break
		}
	}
	if !r.done {
		e.spin(ctx, r)
	}
	e.leave()
}

// spin makes progress until r is done, releasing the lock between polls. If ctx
// ends, it cancels r and goes on waiting, since the buffer may still be in use.
func (e *Engine) spin(ctx context.Context, r *Request) {
	e.spinning++
	defer func() { e.spinning-- }()
	pace := pacer{crowding: e.crowding}
	for !r.done {
		state := e.progress()
		if r.done {
			break
		}
		if ctx.Err() != nil {
			r.cancel(contextError(ctx))
			ctx = context.Background()
			continue
		}
		company := e.spinning > 1
		e.mu.Unlock()
		idle := pace.pause(state, company)
		e.mu.Lock()
		if !r.done && idle > patience(state) {
			e.park(ctx, r)
			pace.reset()
		}
	}
}

// park sleeps until r is done or ctx ends, leaving progress to others.
func (e *Engine) park(ctx context.Context, r *Request) {
	if r.parked == nil {
		r.parked = make(chan struct{})
	}
	parked := r.parked
	e.spinning--
	e.sleepers[r]++
	e.wakeBackground()
	e.mu.Unlock()
	select {
	case <-parked:
	case <-ctx.Done():
	}
	e.mu.Lock()
	if e.sleepers[r]--; e.sleepers[r] == 0 {
		delete(e.sleepers, r)
	}
	e.spinning++
}

// failHopeless fails the wildcard receives that callers sleep on when no other
// rank is left to send. One that nobody waits for stays: its rank may yet send to itself.
func (e *Engine) failHopeless() transport.State {
	state := transport.Waiting
	for r := range e.sleepers {
		if r.watch != nil && r.watch.subject != nil {
			r = r.watch.subject
		}
		if gone := len(r.group.gone); r.item != nil && r.op.Rank == AnySource && gone > 0 && gone == r.group.Size()-1 {
			r.cancel(fmt.Errorf("%w: all other ranks have closed their communicators", errs.ErrPeerFailed))
			state = transport.Moved
		}
	}
	return state
}
