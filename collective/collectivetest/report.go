package collectivetest

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// An event is something that happened to a rank.
type event struct {
	kind        kind
	rank        int
	label, text string
}

type kind int

const (
	message   kind = iota // its label is a file and line, or empty
	attribute             // its label is the key
	failure
	fatal
	skip
	ended
	timedOut // of the job, and not of a rank

	// Only processes have these.
	arrived   // at the call that launched it
	signalled // to stop, so the launcher may kill it
)

// A report passes the events of one call on to the test.
type report struct {
	t    *testing.T
	size int
	call string // the file and line

	mu        sync.Mutex
	ended     map[int]bool
	stoppedBy *event
	concluded bool // the test may be over, though a rank that was given up is not
}

func newReport(t *testing.T, size int) *report {
	r := &report{t: t, size: size, ended: map[int]bool{}}
	for frame := range callers() {
		r.call = position(frame)
		break
	}
	return r
}

func (r *report) add(e event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if by := r.stoppedBy; r.concluded || by != nil && by.kind == skip && (by.rank != e.rank || e.kind == timedOut) {
		return
	}
	switch e.kind {
	case message:
		r.print(e.label, fmt.Sprintf("rank %d: %s", e.rank, e.text))
	case attribute:
		r.t.Attr(e.label, e.text)
	case ended:
		r.ended[e.rank] = true
	case timedOut:
		r.print(r.call, fmt.Sprintf("%v, and %s had not finished", errTimedOut, r.unfinished()))
	}
	if e.kind == failure || e.kind == fatal || e.kind == timedOut {
		r.t.Fail()
	}
	if r.stoppedBy == nil && (e.kind == fatal || e.kind == skip || e.kind == timedOut) {
		r.stoppedBy = &e
	}
}

// print lays text out as t.Log does.
func (r *report) print(at, text string) {
	if at != "" {
		text = at + ": " + text
	}
	_, _ = io.WriteString(r.t.Output(), strings.ReplaceAll(strings.TrimSuffix(text, "\n"), "\n", "\n    ")+"\n") // it cannot fail
}

func (r *report) unfinished() string {
	var ranks []string
	for rank := range r.size {
		if !r.ended[rank] {
			ranks = append(ranks, strconv.Itoa(rank))
		}
	}
	switch len(ranks) {
	case 0:
		return "the clean-up after the ranks"
	case 1:
		return "rank " + ranks[0]
	default:
		return "ranks " + strings.Join(ranks, ", ")
	}
}

// conclude ends the test if the ranks were stopped, or could not be run for err.
func (r *report) conclude(err error) {
	r.t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.concluded = true
	switch {
	case r.stoppedBy != nil && r.stoppedBy.kind == skip:
		r.t.SkipNow()
	case r.stoppedBy != nil:
		r.t.FailNow()
	case err != nil:
		r.t.Fatal(err)
	}
}
