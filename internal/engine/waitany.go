package engine

import (
	"context"
	"math/rand/v2"
	"slices"

	"github.com/gorun-hpc/gorun/transport"
)

// longSet is how many requests a search passes between polls. In a set that is longer
// it also has them leave a hint when they finish, which spares later searches the way.
const longSet = 256

// A waitSet is the requests of a Waitany. They may belong to several engines, so its
// methods run without a lock, and hold one at a time.
type waitSet struct {
	len int
	at  func(int) *Request // which may be nil
}

// A sighting is how many requests an engine had finished before a search.
type sighting struct {
	engine   *Engine
	finished uint64
}

// Waitany returns the index of one of n requests that is done, or -1 if all are nil.
// The end of ctx cancels nothing. It takes the locks that it needs.
func Waitany(ctx context.Context, n int, at func(int) *Request) (int, error) {
	set := waitSet{n, at}
	var room [2]sighting
	for {
		i, engines := set.search(room[:0])
		if i >= 0 || len(engines) == 0 {
			return i, nil
		}
		if ctx.Err() != nil {
			return -1, contextError(ctx)
		}
		if spinOn(ctx, engines) {
			set.park(ctx, engines)
		}
	}
}

// search returns a request that is done, or else -1 and the engines of all.
func (s waitSet) search(engines []sighting) (int, []sighting) {
	var held heldEngine
	defer held.release()
	start, pending := s.sample(), 0
	for step := range s.len {
		i := start + step
		if i >= s.len {
			i -= s.len
		}
		r := s.at(i)
		if r == nil {
			continue
		}
		if r.group == nil {
			return i, nil
		}
		e := r.group.engine
		if held.take(e) && !slices.ContainsFunc(engines, func(seen sighting) bool { return seen.engine == e }) {
			engines, pending = append(engines, sighting{e, e.finished}), 0
		}
		if r.done {
			return i, nil
		}
		if pending%longSet == 0 {
			if e.progress(); r.done {
				return i, nil
			}
			if i, ok := s.followHints(e); ok {
				return i, nil
			}
		}
		if s.len > longSet {
			r.hint = i + 1 // only once the old hints are used up, so that they cannot pile up
		}
		pending++
	}
	return -1, engines
}

// sample returns where a search starts. That is at random so that no request starves,
// and if possible not among the nils that a loop has left.
func (s waitSet) sample() (i int) {
	for range s.len/longSet + min(s.len, 1) {
		if i = rand.IntN(s.len); s.at(i) != nil {
			break
		}
	}
	return i
}

// followHints looks where requests of e lay that have finished. A hint may be stale, or
// meant for another set.
func (s waitSet) followHints(e *Engine) (int, bool) {
	for s.len > longSet && len(e.hints) > 0 {
		i := e.hints[0]
		if e.hints = e.hints[1:]; len(e.hints) == 0 {
			e.hints = nil
		}
		if i < s.len {
			if r := s.at(i); r != nil && r.group != nil && r.group.engine == e && r.done {
				return i, true
			}
		}
	}
	return 0, false
}

// spinOn makes progress until an engine has finished another request, or ctx ends.
// It reports true if it ran out of patience first.
func spinOn(ctx context.Context, engines []sighting) (tired bool) {
	addSpinner(engines, 1)
	defer addSpinner(engines, -1)
	pace := pacer{crowding: engines[0].engine.crowding}
	for ctx.Err() == nil {
		state, company := transport.Waiting, false
		for _, seen := range engines {
			polled, news, shared := seen.poll()
			if news {
				return false
			}
			state, company = max(state, polled), company || shared
		}
		if pace.tired(state, pace.pause(state, company)) {
			return true
		}
	}
	return false
}

func (s sighting) poll() (state transport.State, news, company bool) {
	e := s.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	// Once an engine has finished all its requests it may close, and its links with it.
	if e.finished == s.finished {
		state = e.progress()
	}
	return state, e.finished != s.finished, e.spinning > 1
}

func addSpinner(engines []sighting, n int) {
	for _, seen := range engines {
		e := seen.engine
		e.mu.Lock()
		if e.spinning += n; n < 0 {
			e.leave()
		}
		e.mu.Unlock()
	}
}

// park sleeps until a request may be done, or ctx ends.
func (s waitSet) park(ctx context.Context, engines []sighting) {
	alarm := make(chan struct{}, 1)
	var held heldEngine
	for _, seen := range engines {
		held.take(seen.engine)
		seen.engine.alarms = append(seen.engine.alarms, alarm)
	}
	s.each(&held, func(r *Request) {
		if r.addSleeper(); r.done {
			ring(alarm)
		}
	})
	held.release()
	select {
	case <-alarm:
	case <-ctx.Done():
	}
	s.each(&held, (*Request).removeSleeper)
	for _, seen := range engines {
		held.take(seen.engine)
		seen.engine.alarms = slices.DeleteFunc(seen.engine.alarms, func(a chan struct{}) bool { return a == alarm })
	}
	held.release()
}

// each calls f with every request, under its lock. All of them have been started.
func (s waitSet) each(held *heldEngine, f func(*Request)) {
	for i := range s.len {
		if r := s.at(i); r != nil {
			held.take(r.group.engine)
			f(r)
		}
	}
}

// A heldEngine keeps a lock from one request to the next of the same engine.
type heldEngine struct{ engine *Engine }

// take reports whether it had to change locks.
func (h *heldEngine) take(e *Engine) bool {
	if h.engine == e {
		return false
	}
	h.release()
	e.mu.Lock()
	h.engine = e
	return true
}

func (h *heldEngine) release() {
	if h.engine != nil {
		h.engine.leave()
		h.engine.mu.Unlock()
		h.engine = nil
	}
}
