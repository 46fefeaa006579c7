package cuda

// Freeing memory, closing a mapping, and loading or unloading code all wait in the
// driver for the context's running kernels, and meanwhile most hold up every other
// thread's launches. Behind a kernel that spins until a peer arrives, that could
// stop the very progress that would hear that the peer never will. So the two
// take turns, which costs nothing: such a call would have waited anyway.

// Synchronize runs call, which is one of those, while no kernel spins. It must not
// be used on the progress path.
func (d *Device) Synchronize(call func() error) error {
	d.turns.RLock()
	defer d.turns.RUnlock()
	return call()
}

// BeginSpinning precedes the launch of a kernel that waits for a peer. A Device has
// one at a time.
func (d *Device) BeginSpinning() { d.turns.Lock() }

// EndSpinning follows the end of that kernel, on any goroutine.
func (d *Device) EndSpinning() { d.turns.Unlock() }
