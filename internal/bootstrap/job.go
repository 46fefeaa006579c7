// Package bootstrap connects a rank to whatever started it, so that ranks can
// find each other before any transport exists.
package bootstrap

import (
	"context"
	"fmt"

	"github.com/gorun-hpc/gorun/internal/errs"
)

// MaxRanks is the most ranks that one machine runs.
const MaxRanks = 1024

// MaxJobRanks is the most ranks that a job has, on all its machines.
const MaxJobRanks = 1 << 16

// MaxExchangeBytes is the most that a rank may pass to one Exchange.
const MaxExchangeBytes = 64 << 10

// Job is one rank's place in a job.
type Job interface {
	Rank() int
	Size() int
	// Machine returns the number of the machine that a rank is on. It is not
	// negative, and every rank gets the same answer.
	Machine(rank int) int
	// Secret returns 32 bytes that the job's ranks know, and nobody else.
	Secret() []byte
	// Exchange gives every rank what each rank passed, in rank order. All ranks
	// call it the same number of times, one call at a time. If a rank leaves
	// the job without making the call, the error names it and matches
	// errs.ErrPeerFailed. When ctx ends the call returns, but bytes that it had
	// already passed on still reach the others.
	Exchange(ctx context.Context, mine []byte) ([][]byte, error)
	// Blame records that an operation failed because peer had left, so that the
	// job's failure is put down to peer and not to this rank. It does not block.
	Blame(peer int)
	// Launcher returns the id of a process that all ranks of this machine descend
	// from, or 0 when they share this one or none is known.
	Launcher() int
}

// Local returns the number of a rank among those on its machine, and how many
// they are, in a group of the given size whose ranks are on machine(rank).
func Local(rank, size int, machine func(rank int) int) (localRank, localSize int) {
	here := machine(rank)
	for other := range size {
		if other == rank {
			localRank = localSize
		}
		if machine(other) == here {
			localSize++
		}
	}
	return localRank, localSize
}

// place is where a rank stands in its job.
type place struct {
	rank, size int
	machines   []int // by rank; nil if there is only one
	secret     [32]byte
}

func (p place) Rank() int { return p.rank }
func (p place) Size() int { return p.size }

func (p place) Secret() []byte { return p.secret[:] }

func (p place) Machine(rank int) int {
	if p.machines == nil {
		return 0
	}
	return p.machines[rank]
}

// checkExchange returns why an Exchange must not begin, or nil.
func checkExchange(ctx context.Context, mine []byte) error {
	if len(mine) > MaxExchangeBytes {
		return fmt.Errorf("%w: an exchange of %d bytes; the most is %d", errs.ErrLimit, len(mine), MaxExchangeBytes)
	}
	return ctx.Err()
}

// leftError is the failure of an Exchange that a rank will never come to.
type leftError struct{ rank int }

func (e *leftError) Error() string {
	return fmt.Sprintf("%v: rank %d left the job while others waited for it to join", errs.ErrPeerFailed, e.rank)
}

func (e *leftError) Unwrap() error { return errs.ErrPeerFailed }

// Divided returns job with each of its machines cut into the given number of pretended
// ones, which get equal runs of its ranks.
func Divided(job Job, parts int) Job {
	total, seen := map[int]int{}, map[int]int{}
	for rank := range job.Size() {
		total[job.Machine(rank)]++
	}
	machines := make([]int, job.Size())
	for rank := range machines {
		m := job.Machine(rank)
		machines[rank] = m*parts + seen[m]*parts/total[m]
		seen[m]++
	}
	return divided{job, machines}
}

type divided struct {
	Job
	machines []int
}

func (d divided) Machine(rank int) int { return d.machines[rank] }
