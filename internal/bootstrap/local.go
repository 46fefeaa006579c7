package bootstrap

import (
	"bytes"
	"context"
	"crypto/rand"
)

// LocalJob is the Job of a rank that is a goroutine.
type LocalJob struct {
	place
	meeting *meeting
}

// InProcess returns the Jobs of n ranks that share this process, in rank order.
func InProcess(n int) []*LocalJob { return Pretending(n, nil) }

// Pretending is InProcess for ranks that claim to be on the given machines, one
// for each rank, or all on one if that is nil.
func Pretending(n int, machines []int) []*LocalJob {
	m := newMeeting(n)
	jobs := make([]*LocalJob, n)
	var secret [32]byte
	rand.Read(secret[:])
	for rank := range jobs {
		jobs[rank] = &LocalJob{place{rank, n, machines, secret}, m}
	}
	return jobs
}

// Exchange implements Job.
func (j *LocalJob) Exchange(ctx context.Context, mine []byte) ([][]byte, error) {
	if err := checkExchange(ctx, mine); err != nil {
		return nil, err
	}
	r := j.meeting.enter(j.rank, bytes.Clone(mine))
	select {
	case <-r.done:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if r.left != nil {
		return nil, r.left
	}
	// Each rank owns its result, as it does when ranks are processes.
	parts := make([][]byte, len(r.parts))
	for rank, part := range r.parts {
		parts[rank] = bytes.Clone(part)
	}
	return parts, nil
}

// Leave is to a goroutine what exiting is to a process: every Exchange that
// this rank has not come to fails. It may be repeated.
func (j *LocalJob) Leave() { j.meeting.leave(j.rank) }

// Blame does nothing: whoever runs the goroutines sees their errors first hand.
func (j *LocalJob) Blame(int) {}

// Launcher returns 0.
func (j *LocalJob) Launcher() int { return 0 }
