package launch

import (
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// inputPoll is how soon an input notices that it is over, or in the foreground again.
const inputPoll = 100 * time.Millisecond

// An input reads gorun's standard input for a rank on another host. A plain Read would
// outlast the job, and from a terminal would stop a gorun that is in the background.
type input struct {
	file *os.File
	over <-chan struct{}
}

func (in input) Read(b []byte) (int, error) {
	raw, err := in.file.SyscallConn()
	for readable := false; err == nil; {
		err = raw.Control(func(fd uintptr) { readable = awaitInput(int(fd)) })
		select {
		case <-in.over:
			return 0, io.EOF
		default:
		}
		if readable {
			return in.file.Read(b)
		}
	}
	return 0, err
}

func awaitInput(fd int) (readable bool) {
	if n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, int(inputPoll.Milliseconds())); n <= 0 {
		return false
	}
	if foreground, err := unix.IoctlGetUint32(fd, unix.TIOCGPGRP); err == nil && int(foreground) != unix.Getpgrp() {
		time.Sleep(inputPoll) // what was typed is for the shell
		return false
	}
	return true
}
