// Package collectivetest runs code for several ranks under plain go test, with no
// launcher and no TestMain.
//
//	func TestSum(t *testing.T) {
//		collectivetest.Run(t, 4, func(t testing.TB, c *collective.Comm) {
//			sum, err := collective.AllreduceValue(t.Context(), c, 1, collective.Sum)
//			if err != nil || sum != 4 {
//				t.Fatalf("got %d, %v", sum, err)
//			}
//		})
//	}
//
// # A rank's t
//
// Each rank gets a [testing.TB] of its own, which labels its messages:
//
//	sum_test.go:14: rank 2: got 3, <nil>
//
// Error fails the test and lets the ranks go on. Fatal, a panic or an exit fails
// it and stops them: their contexts end, and so do the calls that they wait in.
// Messages are in the order of events, so the cause comes before what it led to.
// Skip stops the ranks too, and skips the test; what the others report from then
// on is dropped. After any of these but Error, Run does not return, as t.FailNow
// and t.SkipNow do not.
//
// Failed and Skipped speak of the one rank. Its Cleanup functions run when its
// function has ended, after its context has ended and before its Comm is closed.
// Setenv and Chdir fail, since ranks may share a process: call them before Run.
//
// # Hangs
//
// Shortly before go test's -timeout, the ranks are stopped and the test fails,
// naming those that had not finished. A rank that does not end when it is stopped
// is given up after a few seconds at most, and its stack is shown.
package collectivetest

import (
	"context"
	"testing"

	"github.com/gorun-hpc/gorun/collective"
)

// Run calls fn on n ranks that are goroutines of this process, and returns when
// all have ended. It must be called from the goroutine that runs the test.
func Run(t *testing.T, n int, fn func(t testing.TB, c *collective.Comm), opts ...collective.Option) {
	t.Helper()
	if fn == nil {
		t.Fatal("collectivetest.Run: the function is nil")
	}
	report := newReport(t, n)
	j := newJob(t, report.add)
	defer j.release()
	j.beforeTimeout(t, func() {
		report.add(event{kind: timedOut})
		j.stop(errTimedOut, j.patience)
	})
	err := collective.Run(j.ctx, n, func(_ context.Context, c *collective.Comm) error {
		j.runRank(c, fn)
		report.add(event{kind: ended, rank: c.Rank()})
		return nil
	}, opts...)
	report.conclude(err)
}
