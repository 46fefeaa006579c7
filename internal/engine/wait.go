package engine

import (
	"context"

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
		if !r.done && pace.tired(state, idle) {
			e.park(ctx, r)
			pace.reset()
		}
	}
}

// park sleeps until r is done or ctx ends, leaving progress to others.
func (e *Engine) park(ctx context.Context, r *Request) {
	subject := r
	if r.watch != nil && r.watch.subject != nil {
		subject = r.watch.subject
	}
	signal := r.signalled()
	e.spinning--
	subject.addSleeper()
	e.mu.Unlock()
	select {
	case <-signal:
	case <-ctx.Done():
	}
	e.mu.Lock()
	subject.removeSleeper()
	e.spinning++
}

var alreadyDone = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

// Done returns a channel that is closed once r is done. The program can see that
// while the lock is still held, so finish must be the last step of any operation.
func (r *Request) Done() <-chan struct{} {
	if r.group == nil {
		return alreadyDone
	}
	e := r.group.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	if r.unseen = false; r.done {
		return alreadyDone
	}
	if !r.selected {
		r.selected = true
		r.addSleeper()
	}
	return r.signalled()
}

func (r *Request) signalled() <-chan struct{} {
	if r.signal == nil {
		r.signal = make(chan struct{})
	}
	return r.signal
}

// addSleeper has the background goroutine attend to r without delay.
func (r *Request) addSleeper() {
	e := r.group.engine
	r.sleepers++
	e.sleepers++
	r.doubt()
	e.wakeBackground()
}

func (r *Request) removeSleeper() {
	r.sleepers--
	r.group.engine.sleepers--
}

// wakeSleepers announces that r is done.
func (r *Request) wakeSleepers() {
	if r.selected {
		r.selected = false
		r.removeSleeper()
	}
	if r.sleepers > 0 {
		for _, alarm := range r.group.engine.alarms {
			ring(alarm)
		}
	}
	if r.signal != nil {
		close(r.signal)
		r.signal = nil
	}
}
