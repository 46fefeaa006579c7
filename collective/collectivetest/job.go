package collectivetest

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/gorun-hpc/gorun/collective"
)

// maxPatience is how long a rank that has been stopped gets to end, if there is time.
const maxPatience = 5 * time.Second

var errTimedOut = errors.New("the test is about to time out")

// A job is the ranks of one call that are in this process.
type job struct {
	test     testing.TB
	record   func(event) // safe for concurrent use
	patience time.Duration
	alarm    *time.Timer
	alarms   sync.WaitGroup

	ctx     context.Context // ends when the ranks are to stop
	cancel  context.CancelCauseFunc
	waiting context.Context // ends when they have had long enough
	giveUp  context.CancelFunc
}

func newJob(t *testing.T, record func(event)) *job {
	j := &job{test: t, record: record, patience: maxPatience}
	if deadline, ok := t.Deadline(); ok {
		j.patience = min(maxPatience, time.Until(deadline)/8)
	}
	// t's own context has already ended if the caller is a Cleanup function.
	j.ctx, j.cancel = context.WithCancelCause(context.Background())
	j.waiting, j.giveUp = context.WithCancel(context.Background())
	return j
}

// beforeTimeout calls f while there is still time to stop the ranks and to report.
func (j *job) beforeTimeout(t *testing.T, f func()) {
	if deadline, ok := t.Deadline(); ok {
		j.alarms.Add(1)
		j.alarm = time.AfterFunc(time.Until(deadline)-2*j.patience, func() {
			defer j.alarms.Done()
			f()
		})
	}
}

// release returns once the function of beforeTimeout has run, or never will.
func (j *job) release() {
	if j.alarm != nil && !j.alarm.Stop() {
		j.alarms.Wait()
	}
	j.cancel(nil)
	j.giveUp()
}

// stop ends the ranks' contexts, and gives up on those that outlast patience.
func (j *job) stop(cause error, patience time.Duration) {
	j.cancel(cause)
	time.AfterFunc(patience, j.giveUp)
}

// runRank returns when fn and its Cleanup functions have ended, or are given up.
func (j *job) runRank(c *collective.Comm, fn func(testing.TB, *collective.Comm)) {
	ctx, cancel := context.WithCancel(j.ctx)
	defer cancel()
	r := &rank{TB: j.test, job: j, number: c.Rank(), ctx: ctx, helpers: map[string]bool{}}
	id, done := make(chan goroutineID, 1), make(chan struct{})
	go func() {
		id <- currentGoroutine()
		defer close(done)
		defer r.cleanUp()
		defer cancel()
		r.guard(func() { fn(r, c) })
	}()
	select {
	case <-done:
	case <-j.waiting.Done():
		r.record(message, "", fmt.Sprintf("did not end when it was stopped\n%s", (<-id).stack()))
	}
	r.flush()
}
