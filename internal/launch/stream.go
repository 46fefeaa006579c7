package launch

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// MaxLine is the longest line, with its newline, that is sure to be written
// whole. It bounds the memory that one stream of one rank can take.
const MaxLine = 1 << 20

// A stream is a rank's stdout or stderr on its way to a sink.
type stream struct {
	pipe *os.File
	to   *sink
	tag  string
	done chan struct{} // closed when forward returns
	rest io.Reader     // after cutOff, what the pipe held
}

func newStream(pipe *os.File, to *sink, tag string) *stream {
	return &stream{pipe: pipe, to: to, tag: tag, done: make(chan struct{})}
}

// forward copies the stream until it ends or is cut off.
func (st *stream) forward() {
	defer close(st.done)
	lines := bufio.NewScanner(st)
	lines.Buffer(make([]byte, 16<<10), MaxLine)
	lines.Split(wholeLines)
	for lines.Scan() {
		st.to.write(st, lines.Bytes())
	}
	_ = st.pipe.Close()
}

// wholeLines is a bufio.SplitFunc that takes all the complete lines at once, and
// part of a line only when it cannot wait for more.
func wholeLines(data []byte, atEOF bool) (int, []byte, error) {
	n := bytes.LastIndexByte(data, '\n') + 1
	if n == 0 && (atEOF || len(data) >= MaxLine) {
		n = len(data)
	}
	if n == 0 {
		return 0, nil, nil
	}
	return n, data[:n], nil
}

// cutOff ends the stream after what is in the pipe, although a process that has
// left the rank's group may hold the pipe open or go on writing to it.
func (st *stream) cutOff() {
	_ = st.pipe.SetReadDeadline(time.Now()) // fails if the stream has ended already
}

func (st *stream) Read(b []byte) (int, error) {
	if st.rest == nil {
		n, err := st.pipe.Read(b)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
		held, err := unix.IoctlGetUint32(int(st.pipe.Fd()), unix.TIOCINQ)
		if err = errors.Join(err, st.pipe.SetReadDeadline(time.Time{})); err != nil {
			return 0, err
		}
		st.rest = io.LimitReader(st.pipe, int64(held))
	}
	return st.rest.Read(b)
}
