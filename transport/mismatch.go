package transport

import (
	"fmt"

	"github.com/gorun-hpc/gorun/internal/errs"
)

// MismatchError reports two ranks that made different calls in one collective.
type MismatchError struct {
	Rank, Peer         int
	Called, PeerCalled Shape
}

func (e *MismatchError) Error() string {
	return fmt.Sprintf("%v: rank %d called %v, and rank %d called %v",
		errs.ErrMismatch, e.Rank, e.Called, e.Peer, e.PeerCalled)
}

// Unwrap makes the error match collective.ErrMismatch.
func (e *MismatchError) Unwrap() error { return errs.ErrMismatch }
