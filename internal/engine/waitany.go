package engine

import (
	"context"
	"math/rand/v2"
	"slices"

	"github.com/gorun-hpc/gorun/transport"
)

// scansPerPoll keeps messages flowing while a long list of requests is searched.
const scansPerPoll = 256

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

// search returns a request that is done, or else -1 and the engines of all. It starts
// anywhere, so that none starves and a loop does not cross the same nils every time.
func (s waitSet) search(engines []sighting) (int, []sighting) {
	if s.len == 0 {
		return -1, nil
	}
	var held heldEngine
	defer held.release()
	i, pending := rand.IntN(s.len), 0
	for range s.len {
		if i++; i == s.len {
			i = 0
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
		if !r.done && pending%scansPerPoll == 0 {
			e.progress()
		}
		if pending++; r.done {
			return i, nil
		}
	}
	return -1, engines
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
		if pace.pause(state, company) > patience(state) {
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
