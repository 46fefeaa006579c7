package engine

import (
	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/transport"
)

// A fence stands behind the work that was queued on a buffer's stream when an
// operation began. The zero fence has passed.
//
// The host watches fences, and not the library's stream, so that a long kernel
// ahead of one message holds up no other. Only a transport.Follower is given them.
type fence struct{ *marker }

type marker struct {
	driver  cuda.Driver
	context cuda.Context
	event   cuda.Event
}

func newFence(driver cuda.Driver, c cuda.Context, s cuda.Stream) (fence, error) {
	if idle, err := driver.StreamIdle(c, s); idle || err != nil {
		return fence{}, err
	}
	event, err := driver.NewEvent(c)
	if err != nil {
		return fence{}, err
	}
	f := fence{&marker{driver, c, event}}
	if err := driver.RecordEvent(c, event, s); err != nil {
		f.release()
		return fence{}, err
	}
	return f, nil
}

// clear reports whether f is already known to have passed.
func (f *fence) clear() bool { return f.marker == nil }

// pending returns the event of a fence that is not known to have passed, or 0.
func (f *fence) pending() transport.Event {
	if f.clear() {
		return 0
	}
	return transport.Event(f.event)
}

func (f *fence) passed() (bool, error) {
	if f.clear() {
		return true, nil
	}
	done, err := f.driver.EventDone(f.context, f.event)
	if done {
		f.release()
	}
	return done, err
}

func (f *fence) release() {
	if !f.clear() {
		// This fails only in a broken context, which the operation itself reports.
		_ = f.driver.DestroyEvent(f.context, f.event)
		f.marker = nil
	}
}
