package nccl

// A communicator always ends in ncclCommAbort, which needs nothing of it, where
// ncclCommDestroy refuses one that is busy or broken. That loses no data, since a
// collective returns only after all its kernels have finished.
//
// Either call may wait until the machine's other ranks have made it too, and
// closing must not wait for their programs. So the first to drop its end tells the
// rest, which drop theirs in the background. Each communicator does so on its own
// goroutine: in a queue, two ranks could wait for each other in different ones.

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/gorun-hpc/gorun/transport"
)

var (
	errClosed = errors.New("its communicator was closed")
	errTold   = errors.New("another rank gave up its end of the communicator")
)

// release runs on c's goroutine, once c has been dropped.
func (c *communicator) release() {
	t := c.transport
	// All who are told pass it on, in case the first dies before it has told the rest.
	// Aborting does not wait for that: the engine may be held up in the driver by the
	// very kernel that has to be ended.
	t.routines.Go(func() {
		// Other machines hear only of a failure here, which may leave their kernels spinning.
		failed := !errors.Is(c.failure(), errClosed) && !errors.Is(c.failure(), errTold)
		for rank, theirs := range c.serials {
			if rank != c.rank && (failed || t.env.Machine(c.peers[rank]) == t.env.Machine(t.env.Rank())) {
				t.env.Notify(c.peers[rank], binary.LittleEndian.AppendUint64(nil, uint64(theirs)))
			}
		}
	})
	var err error
	if c.handle != 0 {
		err = c.library.Abort(c.context(), c.handle)
	}
	c.stopSpinning()
	t.registry.remove(c, err)
	c.gone.Store(true)
	t.env.Wake()
}

// Notice implements transport.Listener.
func (t *Transport) Notice(_ int, msg []byte) {
	dropped := serial(binary.LittleEndian.Uint64(msg))
	t.registry.each(func(c *communicator) {
		if c.serial == dropped {
			c.drop(errTold)
		}
	})
}

// PeerLeft implements transport.Listener.
func (t *Transport) PeerLeft(peer int) {
	t.registry.each(func(c *communicator) {
		if slices.Contains(c.peers, peer) {
			c.drop(errTold)
		}
	})
}

// A departure is the task of waiting until a dropped communicator is gone.
type departure communicator

func (d *departure) Poll() (transport.State, error) {
	if !d.gone.Load() {
		return transport.Waiting, nil
	}
	return transport.Done, nil
}
