package launch

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"sync"
	"sync/atomic"
)

var errOutputAbandoned = errors.New("gave up on output that nothing was reading")

// batchBytes is the size at which tagged lines are written out. Tags can
// multiply the size of what a rank wrote.
const batchBytes = 64 << 10

// A sink merges streams into one writer so that no line holds text from two.
type sink struct {
	w      io.Writer
	failed chan<- error // gets the first error, and must have room for it
	broken atomic.Bool

	mu       sync.Mutex
	unclosed *stream // whose line was the last written, if it had no newline
	batch    []byte
}

// newSinks returns one sink twice if the writers lead to one place, as after 2>&1.
func newSinks(stdout, stderr io.Writer, failed chan<- error) (out, err *sink) {
	newSink := func(w io.Writer) *sink {
		if w == nil {
			w = io.Discard
		}
		return &sink{w: w, failed: failed}
	}
	out = newSink(stdout)
	if sameDestination(stdout, stderr) {
		return out, out
	}
	return out, newSink(stderr)
}

func sameDestination(a, b io.Writer) bool {
	fileA, okA := a.(*os.File)
	fileB, okB := b.(*os.File)
	if !okA || !okB {
		return reflect.ValueOf(a).Comparable() && a == b
	}
	infoA, errA := fileA.Stat()
	infoB, errB := fileB.Stat()
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// write writes text, which is not empty. It adds a newline only where another
// stream would otherwise continue an unfinished line, so the untagged output of a
// single rank passes through byte for byte.
func (s *sink) write(from *stream, text []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	midLine := s.unclosed == from
	if s.unclosed != nil && !midLine {
		s.emit([]byte{'\n'})
	}
	s.unclosed = nil
	if text[len(text)-1] != '\n' {
		s.unclosed = from
	}
	if from.tag == "" {
		s.emit(text)
		return
	}
	s.batch = s.batch[:0]
	for line := range bytes.Lines(text) {
		if len(s.batch) >= batchBytes {
			s.emit(s.batch)
			s.batch = s.batch[:0]
		}
		if !midLine {
			s.batch = append(s.batch, from.tag...)
		}
		s.batch, midLine = append(s.batch, line...), false
	}
	s.emit(s.batch)
}

// endLine finishes an unfinished line.
func (s *sink) endLine() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.unclosed != nil {
		s.emit([]byte{'\n'})
		s.unclosed = nil
	}
}

// abandon drops all further output. It does not wait for a write in progress.
func (s *sink) abandon() { s.broken.Store(true) }

// emit drops text after a failure, so that ranks never block on their output.
func (s *sink) emit(text []byte) {
	if s.broken.Load() {
		return
	}
	if _, err := s.w.Write(text); err != nil {
		s.abandon()
		s.failed <- fmt.Errorf("forwarding output: %w", err)
	}
}
