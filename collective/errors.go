package collective

import (
	"fmt"

	"github.com/gorun-hpc/gorun/internal/errs"
)

// Errors for [errors.Is].
var (
	// ErrInvalid means that an argument or a setting was refused. No data was
	// sent or written, and the Comm is still usable. A refused collective has
	// taken its turn, so all ranks have to repeat it, or none.
	ErrInvalid = errs.ErrInvalid
	// ErrTruncated means that a message was longer than the buffer it matched.
	// The message is consumed, the buffer untouched, and the Comm still usable.
	ErrTruncated = errs.ErrTruncated
	// ErrMismatch means that a message was received as another element type, or
	// that ranks made different calls in one collective. Nothing was written,
	// and the Comm is still usable.
	ErrMismatch = errs.ErrMismatch
	// ErrPeerFailed means that a rank that the operation needed has closed its
	// Comm or died.
	ErrPeerFailed = errs.ErrPeerFailed
	// ErrRevoked means that the Comm no longer works, on any rank, because a
	// rank died or a collective was given up.
	ErrRevoked = errs.ErrRevoked
	// ErrClosed means that this rank has closed the Comm.
	ErrClosed = errs.ErrClosed
	// ErrLimit means that a request exceeds what the machine or gorun allows.
	ErrLimit = errs.ErrLimit
)

// failed names the call that err came from.
func failed(call string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", call, err)
}
