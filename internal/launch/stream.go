package launch

import (
	"bufio"
	"bytes"
	"io"
)

// MaxLine is the longest line, with its newline, that is sure to be written
// whole. It bounds the memory that one stream of one rank can take.
const MaxLine = 1 << 20

// A stream is a rank's stdout or stderr on its way to a sink.
type stream struct {
	to  *sink
	tag string
}

// forward copies r until it ends or fails.
func (st *stream) forward(r io.Reader) {
	lines := bufio.NewScanner(r)
	lines.Buffer(make([]byte, 16<<10), MaxLine)
	lines.Split(wholeLines)
	for lines.Scan() {
		st.to.write(st, lines.Bytes())
	}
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
