package launch

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"syscall"
	"testing"
)

func TestLinesStayWholeAndInOrder(t *testing.T) {
	const ranks, lines = 4, 300
	job := shell(ranks, fmt.Sprintf(`i=0; while [ $i -lt %d ]; do
		printf "out $GORUN_RANK "; printf "err $GORUN_RANK " >&2; echo $i; echo $i >&2; i=$((i+1)); done`, lines))
	var both bytes.Buffer
	job.Stdout, job.Stderr, job.TagOutput = &both, &both, true
	if err := Run(t.Context(), job); err != nil {
		t.Fatal(err)
	}
	next := map[string]int{}
	for line := range strings.Lines(both.String()) {
		var tag, rank, number int
		var name string
		_, err := fmt.Sscanf(line, "[%d] %s %d %d\n", &tag, &name, &rank, &number)
		source := fmt.Sprint(name, rank)
		if err != nil || tag != rank || number != next[source] {
			t.Fatalf("got %q (%v), want number %d", line, err, next[source])
		}
		next[source]++
	}
	if got := strings.Count(both.String(), "\n"); got != 2*ranks*lines {
		t.Errorf("got %d lines, want %d", got, 2*ranks*lines)
	}
}

func TestUnfinishedLinesAreKeptApart(t *testing.T) {
	wantLines(t, shell(3, `printf "last $GORUN_RANK"`), "last 0", "last 1", "last 2")
}

func TestOneRanksBytesPassUnchanged(t *testing.T) {
	data := make([]byte, 3*MaxLine)
	must(rand.NewChaCha8([32]byte{1}).Read(data[:MaxLine/2])) // the rest is one long, unfinished line
	job := shell(1, "exec cat")
	stdin := pipeInto(t, &job)
	go func() {
		_, _ = stdin.Write(data)
		_ = stdin.Close()
	}()
	if stdout, _, err := capture(t, job); err != nil || stdout != string(data) {
		t.Errorf("got %d bytes, %v; want the %d put in", len(stdout), err, len(data))
	}
}

// writes is a Writer that keeps each Write apart.
type writes chan string

func (w writes) Write(b []byte) (int, error) {
	w <- string(b)
	return len(b), nil
}

// A tapped is a tap that leads to a stream.
type tapped struct {
	*tap
	to *stream
}

func (t tapped) forward() { t.drain(t.to.forward) }

// startStream returns a stream, the pipe that feeds it, and its first writes.
func startStream(t *testing.T, tag string) (tapped, *os.File, writes) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = w.Close() })
	out := make(writes, 8)
	return tapped{newTap(r), &stream{&sink{w: out}, tag}}, w, out
}

func TestOnlyLinesPastMaxLineAreSplit(t *testing.T) {
	st, pipe, out := startStream(t, "[0] ")
	go st.forward()
	longest := strings.Repeat("x", MaxLine-1) + "\n"
	must(pipe.WriteString(longest))
	if got := <-out; got != "[0] "+longest {
		t.Errorf("the longest line came as %d bytes", len(got))
	}
	must(pipe.WriteString(strings.Repeat("y", MaxLine)))
	if got := <-out; len(got) != len("[0] ")+MaxLine {
		t.Errorf("a longer line came as %d bytes", len(got))
	}
	must(pipe.WriteString("y\nz\n"))
	if got := <-out; got != "y\n[0] z\n" {
		t.Errorf("its end came as %q", got)
	}
}

func TestCutOffKeepsWhatThePipeHolds(t *testing.T) {
	st, pipe, out := startStream(t, "")
	must(pipe.WriteString("one\ntwo"))
	st.cutOff()
	st.forward() // returns although pipe is open
	if got := <-out + <-out; got != "one\ntwo" {
		t.Errorf("got %q", got)
	}
}

func TestFailedWriteEndsTheJob(t *testing.T) {
	r, w := io.Pipe()
	_ = r.CloseWithError(syscall.ENOSPC)
	job := shell(2, `while :; do echo more; done`)
	job.Stdout = w
	if err := Run(t.Context(), job); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("got %v, want the writer's error", err)
	}
}
