// Package ucx is the only package that calls UCX. It opens libucp at run time, so
// one binary runs with or without it.
package ucx

import (
	"github.com/gorun-hpc/gorun/internal/cuda"
)

// Release is the second number of UCX's version. The first is 1.
type Release int

// Oldest is the oldest release that Open accepts.
const Oldest Release = 16

// Options says what a Worker is for.
type Options struct {
	// Peers is how many endpoints it may come to have.
	Peers int
	// MaxPayload is the size above which a message is dropped on arrival.
	MaxPayload int
	// Devices are the network devices that it may use, under UCX's names. Nil
	// leaves them to UCX_NET_DEVICES.
	Devices []string
	// CUDA says that it may be given device memory.
	CUDA bool
}

// Header is the fixed part of a message or an offer. This package does not read it.
type Header struct {
	Proof      [16]byte
	From, Kind uint32
	Serial     uint64
	A, B, C    uint64
}

// Token is the caller's name for an endpoint or a transfer.
type Token uint64

// Span is memory of this process, in a form that can be sent away and come back.
type Span struct {
	Address  uint64
	Size     int
	OnDevice bool
}

// Handler takes what Progress finds. Its methods may call the Worker's, Progress
// and Close aside.
type Handler interface {
	// Message delivers a message, which lasts until it is released. Messages may
	// overtake each other, and anybody who can reach this process may send one.
	Message(m Message)
	// Offer delivers an offer, which must be accepted or rejected.
	Offer(h Header, size int, o Offer)
	// Completed reports the end of what Offer or Accept started.
	Completed(transfer Token, err error)
	// Failed reports that an endpoint is of no more use.
	Failed(endpoint Token, err error)
}

// Worker is a UCX context with one worker. Its methods never wait for a peer, and
// only one may run at a time.
type Worker interface {
	// Address returns what others need to connect to this Worker.
	Address() []byte
	// UseCUDA makes c the context in which UCX handles device memory, or says why it cannot.
	UseCUDA(c cuda.Context) error

	// Connect trusts address to be a Worker's.
	Connect(address []byte, name Token) (Endpoint, error)
	// Disconnect drops what has not been sent, and has e's transfers complete soon.
	Disconnect(e Endpoint)
	// Send sends a copy of a message, however many are on their way.
	Send(e Endpoint, h Header, payload []byte)
	// Release ends the life of a message.
	Release(m Message)

	// Map pins and registers memory, which the program must still hold.
	Map(s Span, writable bool) (*Region, error)
	// Unmap undoes Map, once no transfer uses r.
	Unmap(r *Region)
	// Offer starts to send r, which stays where it is until the peer accepts it. It
	// completes without an error if the peer rejects it.
	Offer(e Endpoint, h Header, r *Region, name Token)
	// Accept starts to receive an offer of r's size.
	Accept(o Offer, r *Region, name Token)
	Reject(o Offer)

	// Progress does a bounded piece of UCX's work, and reports whether there was any.
	Progress(h Handler) bool
	// Arm has Descriptor become readable when there is work, or reports false if there may be some already.
	Arm() bool
	Descriptor() int
	// Quiet reports whether all messages have left, and all Disconnects have finished.
	Quiet() bool
	// Close releases everything. All endpoints must have been disconnected.
	Close()
}
