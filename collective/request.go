package collective

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/gorun-hpc/gorun/gpu"
	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/engine"
)

// Request is an operation that has been started. It advances while the program
// computes, but its buffer is not the program's again until Wait returns.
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
	case op.Collective:
		return failed(nonblocking(op.Kind), err)
	case op.Receives:
		return messageFailed("Irecv from", op.Rank, op.Tag, err)
	default:
		return messageFailed("Isend to", op.Rank, op.Tag, err)
	}
}

// refusalGrace is how long Waitall gives the requests beside one that was refused.
const refusalGrace = 2 * time.Second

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
		ctx, cancel = context.WithTimeoutCause(ctx, refusalGrace, errBesideRefusal)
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
