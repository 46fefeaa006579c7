package engine

import (
	"time"

	"github.com/gorun-hpc/gorun/transport"
)

const (
	// tick is how long started work can go unattended. Waking the background
	// goroutine at every Isend would cost more than most messages do.
	tick = time.Millisecond
	// linger is how long the background goroutine keeps polling after something
	// moved, since more tends to follow.
	linger = 100 * time.Microsecond
)

// attendance decides who makes progress: a spinning caller if there is one, and
// else the background goroutine.
type attendance struct {
	spinning    int             // callers that are polling
	sleepers    int             // waits that leave progress to others: parked callers, and channels from Done
	alarms      []chan struct{} // of the parked Waitanys
	doubted     []*Request      // see failHopeless
	vainGlances uint

	visited  bool // a caller has left work behind since the last tick
	ticking  bool // timer is running
	armed    bool // the links will wake the background goroutine
	stopping bool

	timer         *time.Timer
	inquiryTimer  *time.Timer
	wake          chan struct{}
	stop, stopped chan struct{}
}

// wakeBackground needs no lock.
func (a *attendance) wakeBackground() { ring(a.wake) }

// ring wakes whoever next waits on bell, which has room for one.
func ring(bell chan struct{}) {
	select {
	case bell <- struct{}{}:
	default:
	}
}

// leave is how a caller hands what is pending to the background goroutine.
func (e *Engine) leave() {
	if !e.pending() {
		return
	}
	e.visited = true
	if !e.armed && e.sleepers > 0 {
		e.wakeBackground()
	} else if !e.ticking {
		e.scheduleTick()
	}
}

func (a *attendance) scheduleTick() {
	a.ticking = true
	a.timer.Reset(tick)
}

// background runs without the lock.
func (e *Engine) background() {
	defer close(e.stopped)
	defer e.timer.Stop()
	defer e.inquiryTimer.Stop()
	for {
		select {
		case <-e.wake:
		case <-e.timer.C:
		case <-e.inquiryTimer.C:
			e.mu.Lock()
			e.makeInquiries()
			e.mu.Unlock()
		case <-e.stop:
			return
		}
		e.mu.Lock()
		e.serve()
		e.mu.Unlock()
	}
}

// stopBackground takes the lock.
func (e *Engine) stopBackground() {
	e.mu.Lock()
	e.stopping = true
	e.mu.Unlock()
	close(e.stop)
	<-e.stopped
}

// serve makes progress until nothing moves, and arranges to be woken again if
// that is needed.
func (e *Engine) serve() {
	e.ticking, e.armed = false, false
	pace := pacer{crowding: e.crowding}
	lingering := false
	for !e.stopping {
		state := e.progress()
		if state != transport.Moved {
			state = max(state, e.failHopeless())
		}
		switch {
		case state == transport.Moved:
			e.armed = false
		case e.spinning > 0:
			return
		case e.visited && e.sleepers == 0:
			// The program is in and out of the library, and will probably be back first.
			e.visited = false
			e.scheduleTick()
			return
		case !e.pending():
			return
		case e.armed:
			if state == transport.Busy {
				e.scheduleTick()
			}
			return
		case !lingering:
			for _, l := range e.links {
				l.Arm()
			}
			e.armed = true
			continue
		}
		e.mu.Unlock()
		lingering = pace.pause(state, true) < linger
		e.mu.Lock()
	}
}
