package engine

import (
	"runtime"

	"github.com/gorun-hpc/gorun/transport"
)

// Test makes progress and reports whether r is done.
func (r *Request) Test() bool {
	return r.group == nil || r.group.engine.glance(func(state transport.State) bool {
		if r.hopeless() && state != transport.Moved && r.group.longDeserted() {
			r.cancel(errDeserted)
		}
		r.unseen = r.unseen && !r.done
		return r.done
	})
}

// glance polls once for a call that does not wait, and returns what over then says. It
// takes the lock. A program may do nothing else, so it makes way as a waiter would.
func (e *Engine) glance(over func(transport.State) bool) bool {
	ended, vain := e.pollOnce(over)
	if vain > 0 && e.crowding.threads {
		yieldCPU()
	}
	if vain > 0 && (e.crowding.goroutines || vain%spinsPerLook == 0) {
		runtime.Gosched()
	}
	return ended
}

// pollOnce also returns how many glances in a row have come to nothing.
func (e *Engine) pollOnce(over func(transport.State) bool) (ended bool, vain uint) {
	e.mu.Lock()
	defer e.mu.Unlock()
	state := transport.Waiting
	if !e.closing { // Close makes its own progress, and then takes the links away
		state = e.progress()
	}
	if ended = over(state); ended || state == transport.Moved {
		e.vainGlances = 0
	} else {
		e.vainGlances++
	}
	e.leave()
	return ended, e.vainGlances
}
