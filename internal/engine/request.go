package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/transport"
)

// Wildcards of a receive, and the rank that stands for nobody. They are far
// from -1, so that rank-1 on rank 0 is an error.
const (
	AnySource = -1<<30 + iota
	AnyTag
	ProcNull
)

// Buffer is a program's buffer.
type Buffer struct {
	transport.Buffer
	Type   elem.Type
	Stream cuda.Stream
}

// Status describes a received message.
type Status struct{ Source, Tag, Count, Bytes int }

// Request is an operation in flight.
type Request struct {
	node[Request]                // in its group's posted receives or probes
	cards         *card[Request] // in their index

	group    *Group // nil if the request was done from the start
	buffer   Buffer
	fence    fence
	op       Operation
	template *Buffer // of a persistent request
	claim    *Claim  // gets the message, in place of a buffer

	// Where the operation stands, when it is not a posted receive.
	unsent   *outgoing
	transfer *transfer
	run      *run
	watch    *watch

	probes   bool // it leaves the message where it is
	done     bool
	unseen   bool // it is persistent, and the program has not asked for the end of this round
	selected bool // the program has its signal, which counts as a sleeper
	sleepers int32
	hint     int           // 1 more than its place in the last long Waitany, or 0
	signal   chan struct{} // made on demand, closed when done
	status   Status
	err      error
}

// Finished returns a request that is already done.
func Finished(status Status, err error) *Request {
	return &Request{done: true, status: status, err: err}
}

// sent is the request of every send that completed at once.
var sent = Finished(Status{}, nil)

// Operation is what a request was started for: a collective, an exchange or a message.
type Operation struct {
	Collective bool
	Kind       transport.Kind
	Exchange   bool

	Receives, Synchronous, Persistent bool
	Rank, Tag                         int
}

// Operation reports false for a request that was done from the start.
func (r *Request) Operation() (_ Operation, started bool) { return r.op, r.group != nil }

// Refused reports whether r failed without being started.
func (r *Request) Refused() bool { return r.group == nil && r.err != nil }

// Wait returns once r is done. If ctx ends first, r is cancelled.
func (r *Request) Wait(ctx context.Context) (Status, error) {
	if r.group != nil {
		e := r.group.engine
		e.mu.Lock()
		defer e.mu.Unlock()
		if !r.done {
			e.await(ctx, r)
		}
		r.unseen = false
	}
	return r.status, r.err
}

// Cancel does to r what the end of its Wait's context would.
func (r *Request) Cancel() {
	if r.group == nil {
		return
	}
	e := r.group.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	if !r.done {
		r.cancel(context.Canceled)
		e.leave()
	}
}

func (r *Request) begin(g *Group) {
	r.group = g
	g.count(1)
}

// count adds n to the requests that are open.
func (g *Group) count(n int) {
	g.open += n
	g.engine.open += n
}

func (r *Request) finish(err error) {
	r.group.count(-1)
	r.group.engine.finished++
	r.fence.release()
	r.done, r.err = true, err
	r.buffer, r.transfer, r.run, r.watch = Buffer{}, nil, nil, nil
	if e := r.group.engine; r.hint > 0 {
		e.hints, r.hint = append(e.hints, r.hint-1), 0
	}
	if r.signal != nil || r.sleepers > 0 {
		r.wakeSleepers()
	}
}

// cancel ends r with cause if it is unmatched, which may take the peer's
// consent. A matched message runs to its end. A collective revokes its group.
func (r *Request) cancel(cause error) {
	g := r.group
	switch {
	case r.queued():
		g.queueOf(r).remove(r)
		r.finish(cause)
	case r.unsent != nil:
		g.engine.peers[g.members[r.op.Rank].peer].outbox.remove(&r.unsent.node)
		r.unsent = nil
		if r.transfer != nil {
			r.transfer.end(cause)
		} else {
			r.finish(cause)
		}
	case r.transfer != nil:
		r.transfer.withdraw(cause)
	case r.run != nil, r.op.Exchange && !r.done:
		g.revoke(cause)
	case r.watch != nil:
		r.watch.end(cause)
	}
}

// settle waits for the request of a blocking call and keeps it for the next.
func (e *Engine) settle(ctx context.Context, r *Request) (Status, error) {
	e.await(ctx, r)
	status, err := r.status, r.err
	*r = Request{}
	e.spareRequests.put(r)
	return status, err
}

// contextError returns an error that matches both ctx.Err and the cause of ctx.
func contextError(ctx context.Context) error {
	err, cause := ctx.Err(), context.Cause(ctx)
	if errors.Is(cause, err) {
		return cause
	}
	return fmt.Errorf("%w: %w", err, cause)
}
