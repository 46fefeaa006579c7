// Package transport defines how bytes move between ranks. Matching, protocols
// and waiting exist once, in the engine above; a transport only plays those of
// four small roles that it can:
//
//   - a [Link] carries ordered frames to a peer;
//   - a [Mover] copies straight to or from a peer's buffer;
//   - an [Offload] runs a whole collective;
//   - a [Stager] turns a device buffer into host chunks and back.
//
// The engine calls the methods of all roles, and of the values they return,
// from one goroutine at a time, so they need no locks among themselves. None of
// them may wait for a peer.
//
// Package transporttest checks a transport against these contracts.
package transport

import (
	"context"
	"errors"

	"github.com/gorun-hpc/gorun/gpu"
)

// Transport is one rank's end of a transport.
type Transport interface {
	// Name labels the transport in statistics and errors.
	Name() string
	// Close releases everything. No task is running by then. Links are closed
	// last, so any other transport may still use [Env.Notify] and hear replies.
	Close() error
}

// Factory makes a rank's Transport. All ranks run the same factories in the
// same order. ctx bounds the call, not the life of the transport.
type Factory func(ctx context.Context, env Env) (Transport, error)

// Env is what the engine offers a transport. It is safe for concurrent use.
type Env interface {
	Rank() int
	Size() int
	// Machine returns the number of the machine that a rank is on. Only ranks with
	// the same number may share memory.
	Machine(rank int) int
	// Exchange returns what every rank passed, in rank order. Only a Factory
	// may call it.
	Exchange(ctx context.Context, mine []byte) ([][]byte, error)
	// GPU returns the device that all of this rank's device buffers are on. The
	// first call creates a context, so wait for a device buffer to make it.
	GPU() (*gpu.Device, error)
	// Wake makes the engine poll soon. It never blocks.
	Wake()
	// Died reports whether peer is known to have died. It needs no progress, and
	// so works while the engine is held up.
	Died(peer int) bool
	// Notify delivers a copy of msg, of at most [MinPayload] bytes, to the
	// [Listener] at peer's end of this transport, even while that rank
	// computes. It must not be called from a method that the engine called,
	// Close aside.
	Notify(peer int, msg []byte)
}

// Listener is implemented by a transport that keeps state about its peers.
type Listener interface {
	// Notice receives what peer gave to [Env.Notify], in order. msg is valid
	// during the call only.
	Notice(peer int, msg []byte)
	// PeerLeft reports that peer has closed or died. No Notice from it follows.
	PeerLeft(peer int)
}

// Task is work in flight.
type Task interface {
	// Poll does a bounded piece of the work. An error comes with Done. After
	// Done the task touches no buffer, and is not polled again.
	Poll() (State, error)
}

// Ended returns a Task that is over before it starts, with err.
func Ended(err error) Task { return ended{err} }

type ended struct{ err error }

func (e ended) Poll() (State, error) { return Done, e.err }

// State says how a poll went, and so how the engine may wait. Of two States,
// the greater asks for more attention.
type State uint8

const (
	// Waiting means that nothing happened, and that [Env.Wake] will be called
	// when something can. A transport that is also a Link need make that call
	// only after Arm; one that is not has to make it every time.
	Waiting State = iota
	// Busy means that nothing happened, and that only polling will tell when
	// something does. Work on a GPU is like that.
	Busy
	// Moved means that something happened, and more may at once.
	Moved
	// Done means that the task is over.
	Done
)

// ErrDeclined ends a Task that has spoiled no input and leaves the work to the
// next transport. Wrap it to say why: a program that insists on this transport
// gets the text.
var ErrDeclined = errors.New("transport declined")
