package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/gorun-hpc/gorun/collective"
)

// errToldElsewhere ends a rank in silence, because another one gives the reason.
var errToldElsewhere = errors.New("another rank reports the failure")

// A usageError is a command line that cannot be run, or not on this machine.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// agree fails on all ranks if any passes an error. The first of those gets its
// own back, and the others errToldElsewhere.
func agree(ctx context.Context, c *collective.Comm, mine error) error {
	vote := c.Size()
	if mine != nil {
		vote = c.Rank()
	}
	switch first, err := collective.AllreduceValue(ctx, c, vote, collective.Min); {
	case err != nil:
		return errors.Join(mine, err)
	case first == c.Rank():
		return mine
	case first < c.Size():
		return errToldElsewhere
	}
	return nil
}
