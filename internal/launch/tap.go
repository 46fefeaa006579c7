package launch

import (
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A tap reads the pipe that is a rank's stdout or stderr.
type tap struct {
	pipe *os.File
	done chan struct{} // closed when drain returns
	rest io.Reader     // after cutOff, what the pipe held
}

func newTap(pipe *os.File) *tap { return &tap{pipe: pipe, done: make(chan struct{})} }

// drain lets forward read the tap, and closes it.
func (t *tap) drain(forward func(io.Reader)) {
	defer close(t.done)
	forward(t)
	_ = t.pipe.Close()
}

// cutOff ends the output after what is in the pipe, although a process that has
// left the rank's group may hold the pipe open or go on writing to it.
func (t *tap) cutOff() {
	_ = t.pipe.SetReadDeadline(time.Now()) // fails if the output has ended already
}

func (t *tap) Read(b []byte) (int, error) {
	if t.rest == nil {
		n, err := t.pipe.Read(b)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
		held, err := unix.IoctlGetUint32(int(t.pipe.Fd()), unix.TIOCINQ)
		if err = errors.Join(err, t.pipe.SetReadDeadline(time.Time{})); err != nil {
			return 0, err
		}
		t.rest = io.LimitReader(t.pipe, int64(held))
	}
	return t.rest.Read(b)
}
