package collectivetest

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"runtime"
	"runtime/debug"
	"sync"
	"testing"
)

// A rank is the testing.TB of one rank. Name, TempDir and ArtifactDir are the test's.
type rank struct {
	testing.TB
	job    *job
	number int
	ctx    context.Context

	mu              sync.Mutex
	failed, skipped bool
	stopped         bool            // it has stopped the job
	helpers         map[string]bool // by function name
	cleanups        []func()
	partial         []byte // of a line written to Output
}

func (r *rank) record(k kind, label, text string) { r.job.record(event{k, r.number, label, text}) }

func (r *rank) Context() context.Context { return r.ctx }

func (r *rank) Log(args ...any)                 { r.log(fmt.Sprintln(args...)) }
func (r *rank) Logf(format string, args ...any) { r.log(fmt.Sprintf(format, args...)) }

func (r *rank) Error(args ...any)                 { r.Log(args...); r.Fail() }
func (r *rank) Errorf(format string, args ...any) { r.Logf(format, args...); r.Fail() }

func (r *rank) Fatal(args ...any)                 { r.Log(args...); r.FailNow() }
func (r *rank) Fatalf(format string, args ...any) { r.Logf(format, args...); r.FailNow() }

func (r *rank) Skip(args ...any)                 { r.Log(args...); r.SkipNow() }
func (r *rank) Skipf(format string, args ...any) { r.Logf(format, args...); r.SkipNow() }

func (r *rank) Attr(key, value string) { r.record(attribute, key, value) }

func (r *rank) Setenv(string, string) {
	r.Fatal("a rank cannot call Setenv: call it before the ranks start")
}
func (r *rank) Chdir(string) { r.Fatal("a rank cannot call Chdir: call it before the ranks start") }

func (r *rank) Fail() {
	r.set(&r.failed)
	r.record(failure, "", "")
}

func (r *rank) FailNow() {
	r.abort()
	runtime.Goexit()
}

func (r *rank) SkipNow() {
	r.set(&r.skipped)
	r.stop(skip, "skipped the test")
	runtime.Goexit()
}

func (r *rank) Failed() bool  { return r.get(&r.failed) }
func (r *rank) Skipped() bool { return r.get(&r.skipped) }

func (r *rank) set(flag *bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	*flag = true
}

func (r *rank) get(flag *bool) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return *flag
}

func (r *rank) abort() {
	r.set(&r.failed)
	r.stop(fatal, "failed")
}

// stop records why the job ends before any rank can notice that it does.
func (r *rank) stop(why kind, verb string) {
	r.set(&r.stopped)
	r.record(why, "", "")
	r.job.stop(fmt.Errorf("rank %d %s", r.number, verb), r.job.patience)
}

func (r *rank) Helper() {
	for frame := range callers() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.helpers[frame.Function] = true
		return
	}
}

// log labels text with the innermost caller that is not a helper, or else the outermost.
func (r *rank) log(text string) {
	r.flush()
	r.mu.Lock()
	defer r.mu.Unlock()
	var at runtime.Frame
	for at = range callers() {
		if !r.helpers[at.Function] {
			break
		}
	}
	r.record(message, position(at), text)
}

func (r *rank) Cleanup(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cleanups = append(r.cleanups, f)
}

// cleanUp calls the Cleanup functions, last first, however each of them ends.
func (r *rank) cleanUp() {
	r.mu.Lock()
	last := len(r.cleanups) - 1
	if last < 0 {
		r.mu.Unlock()
		return
	}
	f := r.cleanups[last]
	r.cleanups = r.cleanups[:last]
	r.mu.Unlock()
	defer r.cleanUp()
	r.guard(f)
}

// guard calls f, and turns a panic or a stray runtime.Goexit into a failure.
func (r *rank) guard(f func()) {
	returned := false
	defer func() {
		if value := recover(); value != nil {
			r.Logf("panic: %v\n%s", value, debug.Stack())
			r.abort()
		} else if !returned && !r.get(&r.stopped) {
			r.Log("its goroutine exited, as it does in Fatal or Skip of a t that is not the rank's")
			r.abort()
		}
	}()
	f()
	returned = true
}

func (r *rank) Output() io.Writer { return (*output)(r) }

// output is a rank as an io.Writer, which passes on whole lines.
type output rank

func (o *output) Write(p []byte) (int, error) {
	r := (*rank)(o)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.partial = append(r.partial, p...)
	for {
		line, rest, whole := bytes.Cut(r.partial, []byte("\n"))
		if !whole {
			return len(p), nil
		}
		r.record(message, "", string(line))
		r.partial = rest
	}
}

// flush ends an unfinished line of Output.
func (r *rank) flush() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.partial) > 0 {
		r.record(message, "", string(r.partial))
		r.partial = nil
	}
}
