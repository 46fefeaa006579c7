package launch

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gorun-hpc/gorun/internal/bootstrap"
	"github.com/gorun-hpc/gorun/internal/errs"
)

func TestRanksGetTheirVariablesAndArguments(t *testing.T) {
	t.Setenv("KEPT", "kept")
	t.Setenv("GORUN_RANK", "9") // as in a gorun that a rank runs
	job := shell(2, `echo "$GORUN_RANK/$GORUN_SIZE $GORUN_LOCAL_RANK/$GORUN_LOCAL_SIZE $KEPT $ADDED <$1> <$2>"`)
	job.Path, job.Env, job.Args = "sh", []string{"ADDED=added"}, append(job.Args, `a "b" $HOME;`, "")
	wantLines(t, job, `0/2 0/2 kept added <a "b" $HOME;> <>`, `1/2 1/2 kept added <a "b" $HOME;> <>`)
}

func TestRanksJoin(t *testing.T) {
	for script, programs := range map[string]int{
		`exec "$0"`:                         1,
		`exec 3>&1 9</dev/null; "$0"; exit`: 1,
		`"$0" && "$0"`:                      2,
	} {
		var want []string
		for rank := range 3 {
			line := fmt.Sprintf("%d/3 [0 1 2] %d", rank, os.Getpid())
			want = append(want, slices.Repeat([]string{line}, 2*programs)...)
		}
		wantLines(t, shell(3, script).as("exchange"), want...)
	}
}

func TestChildOfARankCannotJoin(t *testing.T) {
	_, stderr, err := capture(t, shell(1, `exec "$0"`).as("parent"))
	if err != nil || !strings.Contains(stderr, "not gorun's socket") {
		t.Errorf("got %v, stderr %q", err, stderr)
	}
}

func TestRankThatNeverJoinsIsNamed(t *testing.T) {
	_, stderr, err := capture(t, shell(2, `[ $GORUN_RANK = 1 ] || exec "$0"`).as("exchange"))
	wantFailure(t, err, RankError{Rank: 0, Status: 1})
	if !strings.Contains(stderr, "peer failed: rank 1 left") {
		t.Errorf("stderr is %q", stderr)
	}
}

// pipeInto returns the writing end of job's standard input.
func pipeInto(t *testing.T, job *Job) *os.File {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = w.Close(), r.Close() })
	job.Stdin = r
	return w
}

func TestStdinGoesToRankZero(t *testing.T) {
	job := shell(3, `read line; echo "$GORUN_RANK:$line"`)
	must(pipeInto(t, &job).WriteString("one\ntwo\nthree\n")) // and the pipe never ends
	wantLines(t, job, "0:one", "1:", "2:")
}

func TestJobsOverlapAndLeaveNoDescriptors(t *testing.T) {
	count := func() int { return len(must(os.ReadDir("/proc/self/fd"))) }
	before := count()
	var jobs sync.WaitGroup
	for i := range 12 {
		jobs.Go(func() {
			job := shell(4, fmt.Sprintf(`[ $GORUN_RANK != %d ] || exit %d`, i%4, i+1))
			job.Bind = true
			wantFailure(t, Run(t.Context(), job), RankError{Rank: i % 4, Status: i + 1})
		})
	}
	jobs.Wait()
	if after := count(); after > before {
		t.Errorf("%d descriptors before, %d after", before, after)
	}
}

func TestRunRefusesBadJobs(t *testing.T) {
	for _, ranks := range []int{-1, 0, bootstrap.MaxRanks + 1} {
		if err := Run(t.Context(), shell(ranks, "")); !errors.Is(err, errs.ErrInvalid) {
			t.Errorf("%d ranks: %v", ranks, err)
		}
	}
	if err := Run(t.Context(), Job{Ranks: 1, Path: "./missing"}); !errors.Is(err, ErrNotFound) {
		t.Errorf("a missing program: %v", err)
	}
}
