package errs

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// UndeliveredError is how a Link's Close says that it had frames for peers that it never
// reached. It holds why, by peer. Only the engine knows whether the frames mattered.
type UndeliveredError map[int]error

func (u UndeliveredError) Error() string {
	var lines []string
	for _, peer := range slices.Sorted(maps.Keys(u)) {
		lines = append(lines, fmt.Sprintf("%v: messages to rank %d were lost: %v", ErrPeerFailed, peer, u[peer]))
	}
	return strings.Join(lines, "\n")
}

func (UndeliveredError) Unwrap() error { return ErrPeerFailed }

// Join returns u, unless it is empty, with err. Alone it is not wrapped, so that the
// engine can tell that nothing else has failed.
func (u UndeliveredError) Join(err error) error {
	switch {
	case len(u) == 0:
		return err
	case err == nil:
		return u
	default:
		return errors.Join(err, u)
	}
}
