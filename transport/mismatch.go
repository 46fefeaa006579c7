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

// Compare returns a [*MismatchError] unless all of a group's signatures are the
// same. Every rank has to end the collective with it, in the same round.
func Compare(g Group, signatureOf func(rank int) Shape) error {
	var found *MismatchError
	mine := signatureOf(g.Rank())
	for rank := range g.Size() {
		// The engine settles a difference in Strided alone, so any other comes first.
		if theirs := signatureOf(rank); theirs != mine && (found == nil || found.onlyStrided()) {
			found = &MismatchError{Rank: g.Rank(), Called: mine, Peer: rank, PeerCalled: theirs}
		}
	}
	if found == nil {
		return nil
	}
	return found
}

func (e *MismatchError) onlyStrided() bool {
	theirs := e.PeerCalled
	theirs.Strided = e.Called.Strided
	return theirs == e.Called
}
