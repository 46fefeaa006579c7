package cuda

import "sync"

// Freeing memory, closing a mapping, and loading or unloading code all wait in the
// driver for the context's running kernels, and meanwhile most hold up every other
// thread's launches. Behind a kernel that spins until a peer arrives, that could
// stop the very progress that would hear that the peer never will. So the two
// take turns, which costs nothing: such a call would have waited anyway.

// Synchronize runs call, which is one of those, while no kernel spins on the GPU.
// It must not be used on the progress path.
func (d *Device) Synchronize(call func() error) error {
	d.withTurns(func(t *turns) {
		if t.spinning == 0 {
			t.calls++
			return
		}
		t.waiting++
		for admissions := t.admissions; t.admissions == admissions; {
			turnTaken.Wait()
		}
	})
	defer d.withTurns(func(t *turns) { t.calls-- })
	return call()
}

// BeginSpinning precedes the launch of a kernel that waits for a peer. It waits for
// calls that are under way only, so kernels that need each other can all start.
func (d *Device) BeginSpinning() {
	d.withTurns(func(t *turns) {
		for t.spinning++; t.calls > 0; {
			turnTaken.Wait()
		}
	})
}

// EndSpinning follows the end of that kernel, on any goroutine. The calls that have
// waited go ahead of the next.
func (d *Device) EndSpinning() {
	d.withTurns(func(t *turns) {
		if t.spinning--; t.spinning == 0 {
			t.calls, t.waiting = t.calls+t.waiting, 0
			t.admissions++
		}
	})
}

// turns belongs to a context, which any number of Device values may stand for.
type turns struct{ spinning, calls, waiting, admissions int }

type contextKey struct {
	driver  Driver
	context Context
}

var (
	turnsMu   sync.Mutex
	turnTaken = sync.NewCond(&turnsMu)
	allTurns  = map[contextKey]*turns{} // only while in use
)

func (d *Device) withTurns(change func(*turns)) {
	turnsMu.Lock()
	defer turnsMu.Unlock()
	key := contextKey{d.driver, d.context}
	t := allTurns[key]
	if t == nil {
		t = new(turns)
		allTurns[key] = t
	}
	if change(t); t.spinning == 0 && t.calls == 0 {
		delete(allTurns, key)
	}
	turnTaken.Broadcast()
}
