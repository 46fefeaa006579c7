// Package bootstrap connects a rank to whatever started it, so that ranks can
// find each other before any transport exists.
package bootstrap

import "context"

// MaxRanks is the most ranks that one machine runs.
const MaxRanks = 1024

// Job is one rank's place in a job.
type Job interface {
	Rank() int
	Size() int
	// Exchange gives every rank what each rank passed, in rank order. All ranks
	// call it the same number of times, one call at a time. If a rank leaves
	// the job without making the call, the error names it and matches
	// errs.ErrPeerFailed.
	Exchange(ctx context.Context, mine []byte) ([][]byte, error)
	// Blame records that an operation failed because peer had left, so that the
	// job's failure is put down to peer and not to this rank. It does not block.
	Blame(peer int)
	// Launcher returns the id of a process that all ranks descend from, or 0
	// when they share this one.
	Launcher() int
}
