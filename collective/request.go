package collective

import (
	"context"
	"errors"
	"slices"
	"time"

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
	request := (*engine.Request)(r)
	status, err := request.Wait(ctx)
	if err != nil {
		if receives, peer, tag, started := request.Operation(); started && receives {
			err = messageFailed("Irecv from", peer, tag, err)
		} else if started {
			err = messageFailed("Isend to", peer, tag, err)
		}
	}
	return Status(status), err
}

// refusalGrace is how long Waitall gives the requests beside one that was refused.
const refusalGrace = 2 * time.Second

var errBesideRefusal = errors.New("another request of this Waitall was refused")

// Waitall waits for every request, also after one has failed, and joins their
// errors. It skips nil requests.
//
// If a request was refused for its arguments, the peers' may have been too, and
// the messages that the others wait for may never come. So that the error is
// seen, those still unmatched after two seconds are then cancelled.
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
