// Package errs holds the sentinel errors that every layer wraps and that
// package collective exports.
package errs

import (
	"errors"
	"fmt"
)

// The sentinels. Package collective documents what each means to a caller.
var (
	ErrInvalid    = errors.New("invalid argument")
	ErrTruncated  = errors.New("message truncated")
	ErrMismatch   = errors.New("ranks disagree")
	ErrPeerFailed = errors.New("peer failed")
	ErrRevoked    = errors.New("communicator revoked")
	ErrClosed     = errors.New("communicator closed")
	ErrLimit      = errors.New("limit reached")
)

// Invalidf returns an ErrInvalid that gives the reason.
func Invalidf(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrInvalid, fmt.Errorf(format, args...))
}
