package ucx

import (
	"sync/atomic"
	"time"
)

// napTime is how long the pump stays away after the engine has been there.
const napTime = time.Millisecond

// The pump is a goroutine that makes UCX progress when the engine does not. UCX needs
// that at both ends even to connect, and a rank that computes must hear a nudge or a bye.
//
// While the engine polls, the pump only naps: to sleep on the worker would have it
// woken by each message.
type pump struct {
	bell          *bell
	attended      atomic.Bool // the engine has been here since the pump last looked
	asleep        bool        // only the bell will wake the pump
	stop, stopped chan struct{}
}

// enter takes the lock for the engine.
func (t *Transport) enter() {
	t.attended.Store(true)
	t.mu.Lock()
	t.rouse()
}

// rouse goes with any use of the worker, which may leave work that no event will tell of.
func (p *pump) rouse() {
	if p.asleep {
		p.asleep = false
		p.bell.ring()
	}
}

func (t *Transport) startPump() {
	t.stop, t.stopped = make(chan struct{}), make(chan struct{})
	go func() {
		defer close(t.stopped)
		timer := time.NewTimer(napTime)
		defer timer.Stop()
		for {
			t.mu.Lock()
			if t.asleep = false; !t.attended.Swap(false) || t.armed {
				t.turn()
			}
			var nap <-chan time.Time
			if !t.asleep {
				timer.Reset(napTime)
				nap = timer.C
			}
			t.mu.Unlock()
			select {
			case <-t.bell.rung:
			case <-nap:
			case <-t.stop:
				return
			}
		}
	}()
}

func (p *pump) stopPump() {
	close(p.stop)
	<-p.stopped
}

// turn makes progress once. If there was some it rings the bell, and if not it tries to fall asleep.
func (t *Transport) turn() {
	// A first try may fail only because it has cleared old events.
	for range 2 {
		if t.worker.Progress(handler{t}) {
			t.bell.ring()
			return
		}
		if t.asleep = t.worker.Arm() && t.bell.listen(); t.asleep {
			return
		}
	}
}

// pumpUntil stands in for a pump that has stopped, and reports whether done came true in time.
func (t *Transport) pumpUntil(patience time.Duration, done func() bool) bool {
	for start := time.Now(); !done(); {
		if time.Since(start) > patience {
			return false
		}
		t.turn()
		select {
		case <-t.bell.rung:
		case <-time.After(napTime):
		}
	}
	return true
}
