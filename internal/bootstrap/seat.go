package bootstrap

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// A Seat is what gorun tells a rank through its environment. Secret must reach
// the rank's machine by a private way, and never on a command line.
type Seat struct {
	Rank, Size           int
	LocalRank, LocalSize int
	Secret               string
}

// Environ returns the variables by which a process that has pair.Socket as
// descriptor fd joins the job.
func (s Seat) Environ(pair *Pair, fd int) []string {
	return []string{
		envRank + "=" + strconv.Itoa(s.Rank),
		envSize + "=" + strconv.Itoa(s.Size),
		envLocalRank + "=" + strconv.Itoa(s.LocalRank),
		envLocalSize + "=" + strconv.Itoa(s.LocalSize),
		envLauncher + "=", // whatever was chosen for gorun itself
		envSecret + "=" + s.Secret,
		envSocket + "=" + socketRef{fd, pair.inode}.String(),
	}
}

// A Pair connects a rank to the process that starts it, which reads, writes and
// closes its own end through the Pair. That process is the rank's Job.Launcher.
type Pair struct {
	io.ReadWriteCloser
	// Socket is the rank's end, for it to inherit. The caller closes it.
	Socket *os.File

	inode uint64 // of Socket
	fd    int    // of the other end
}

// NewPair returns a connected Pair.
func NewPair() (*Pair, error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	ours, theirs := fds[0], fds[1]
	var stat unix.Stat_t
	if err := errors.Join(unix.Fstat(theirs, &stat), unix.SetNonblock(ours, true)); err != nil {
		return nil, errors.Join(err, unix.Close(ours), unix.Close(theirs))
	}
	return &Pair{
		ReadWriteCloser: os.NewFile(uintptr(ours), "a rank's socket"),
		Socket:          os.NewFile(uintptr(theirs), "gorun's socket"),
		inode:           stat.Ino,
		fd:              ours,
	}, nil
}

// CloseRead makes Read return io.EOF after what the rank has written so far, even
// if its children hold Socket open. It must not follow Close.
func (p *Pair) CloseRead() error {
	return os.NewSyscallError("shutdown", unix.Shutdown(p.fd, unix.SHUT_RD))
}

// A socketRef names a rank's end of its connection to the launcher. The inode is
// there because a rank's children inherit the variable but not the descriptor,
// whose number they may well use for something else.
type socketRef struct {
	fd    int
	inode uint64
}

func (s socketRef) String() string { return fmt.Sprintf("%d:%d", s.fd, s.inode) }
