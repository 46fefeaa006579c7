package collective

import (
	"context"
	"errors"
	"slices"

	"github.com/gorun-hpc/gorun/gpu"
	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/engine"
)

// Request is an operation that has been started. It advances while the program
// computes, but its buffer is not the program's again until Wait returns, or Test
// or Done says that it is over. It is safe for concurrent use.
type Request engine.Request

// Wait returns once the operation is over. The Status is that of a received
// message. Wait may be repeated, and returns at once on a nil Request.
func (r *Request) Wait(ctx context.Context) (Status, error) {
	if r == nil {
		return Status{}, nil
	}
	status, err := (*engine.Request)(r).Wait(ctx)
	return Status(status), r.failed(err)
}

// Test reports whether the operation is over, so that Wait would return its result at
// once. It makes progress, so a loop that does nothing else will end. A nil Request is over.
func (r *Request) Test() bool { return r == nil || (*engine.Request)(r).Test() }

// Done returns a channel that is closed once the operation is over, so that Wait would
// return its result at once. That of a persistent request serves for one Start.
func (r *Request) Done() <-chan struct{} {
	if r == nil {
		r = nullRequest
	}
	return (*engine.Request)(r).Done()
}

// Cancel gives the operation up, without waiting. A message that has not been matched is
// withdrawn and a collective revokes its Comm; Wait, which is still due, then returns
// an error that matches context.Canceled. A matched message finishes as usual, as does a small
// Isend that has already left. On a Request that is nil or over, Cancel does nothing.
func (r *Request) Cancel() {
	if r != nil {
		(*engine.Request)(r).Cancel()
	}
}

// WaitOn makes the work that is queued on s from now on follow the operation. It
// blocks only until that order can be expressed with an event: on NCCL until every
// rank has called the collective, on a rank that does the copying until the copy
// is queued, and else until the operation is over.
//
// Wait is still due before the buffer is freed or used elsewhere than on s, and
// reports what goes wrong later. If ctx ends, the operation goes on.
func (r *Request) WaitOn(ctx context.Context, s gpu.Stream) error {
	if r == nil {
		return nil
	}
	return r.failed((*engine.Request)(r).WaitOn(ctx, cuda.Stream(s)))
}

// failed names the call that started r.
func (r *Request) failed(err error) error {
	switch op, started := (*engine.Request)(r).Operation(); {
	case err == nil || !started:
		return err
	case op.Exchange:
		return failed("Iexchange", err)
	case op.Collective:
		return failed(nonblocking(op.Kind), err)
	default:
		return messageFailed(callOf(op), op.Rank, op.Tag, err)
	}
}

// callOf names the call that makes the request for a message.
func callOf(op engine.Operation) string {
	switch {
	case op.Persistent && op.Receives:
		return "RecvInit from"
	case op.Persistent && op.Synchronous:
		return "SsendInit to"
	case op.Persistent:
		return "SendInit to"
	case op.Receives:
		return "Irecv from"
	case op.Synchronous:
		return "Issend to"
	default:
		return "Isend to"
	}
}

var errBesideRefusal = errors.New("another request of this Waitall was refused")

// Waitall waits for every request, also after one has failed, and joins their
// errors. It skips nil requests.
//
// If a request was refused for its arguments, the peers' may have been too, and
// the messages that the others wait for may never come. So that the error is
// seen, those still unmatched after two seconds are then cancelled, collectives too.
func Waitall(ctx context.Context, reqs ...*Request) error {
	if slices.ContainsFunc(reqs, func(r *Request) bool { return r != nil && (*engine.Request)(r).Refused() }) {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, engine.Grace, errBesideRefusal)
		defer cancel()
	}
	var failures []error
	for _, r := range reqs {
		if _, err := r.Wait(ctx); err != nil {
			failures = append(failures, err)
		}
	}
	return errors.Join(failures...)
}

// Waitany waits until one of the requests is over, sets it to nil in reqs, and returns
// its index and what its Wait returns. Of several it may pick any, and none
// starves. The index is -1 if all are nil, and with an error if ctx ends, which cancels nothing.
//
// The requests may belong to different Comms. A persistent one is set to nil too, so to
// start it again, pass a copy of the slice. One that is not in flight counts as over.
func Waitany(ctx context.Context, reqs []*Request) (int, Status, error) {
	i, err := engine.Waitany(ctx, len(reqs), func(i int) *engine.Request { return (*engine.Request)(reqs[i]) })
	if i < 0 {
		return -1, Status{}, failed("Waitany", err)
	}
	status, err := reqs[i].Wait(ctx)
	reqs[i] = nil
	return i, status, err
}
