package host

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/gorun/internal/auth"
)

// A socket is a connection on which nothing waits. A write takes everything, and
// queues what the kernel has no room for. A read with nothing to give is unix.EAGAIN.
type socket struct {
	fd    int
	tls   *tls.Conn     // nil without encryption
	queue *bytes.Buffer // nil when empty
	// deaf says that a write has failed. What the peer sent before can still be read.
	deaf bool

	tail [frameHeaderBytes]byte // the last bytes that came
	rest []byte                 // what endsAbruptly has read ahead
	end  error                  // and what came after that
}

// queues lets memory follow the sockets that are full, and not all that have been.
var queues = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// A candidate is a connection that is still in package net.
type candidate struct {
	conn net.Conn
	raw  *net.TCPConn
	fd   int // a second descriptor, unknown to Go's poller, or -1
}

// newCandidate returns one that can be dropped even with an error.
func newCandidate(conn net.Conn) (*candidate, error) {
	c := &candidate{conn: conn, raw: auth.Beneath(conn).(*net.TCPConn), fd: -1}
	raw, err := c.raw.SyscallConn()
	if err != nil {
		return c, err
	}
	controlErr := raw.Control(func(fd uintptr) { c.fd, err = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) })
	return c, errors.Join(err, controlErr)
}

func (c *candidate) drop() {
	_ = c.raw.Close() // it has carried no frame
	if c.fd >= 0 {
		_ = unix.Close(c.fd)
	}
}

// take makes c the connection of s, which has only queued so far.
func (s *socket) take(c *candidate) {
	_ = c.raw.Close() // the second descriptor keeps it open
	s.fd = c.fd
	if conn, ok := c.conn.(*tls.Conn); ok {
		s.tls = conn
		auth.Divert(conn, (*ciphertext)(s))
		if early := s.queue; early != nil {
			s.queue = nil
			s.encrypt(early.Bytes())
		}
	}
}

// ciphertext is a socket as TLS sees it. To TLS, EAGAIN is a timeout, after which it
// can go on reading. It cannot go on writing, but a write to the queue always works.
type ciphertext socket

func (c *ciphertext) Read(p []byte) (int, error) { return receive(c.fd, p, nil) }

func (c *ciphertext) Write(p []byte) (int, error) {
	(*socket)(c).enqueue(p)
	return len(p), nil
}

func (s *socket) encrypt(p []byte) {
	if _, err := s.tls.Write(p); err != nil {
		s.deafen()
	}
}

func (s *socket) queued() int {
	if s.queue == nil {
		return 0
	}
	return s.queue.Len()
}

func (s *socket) enqueue(p []byte) {
	if len(p) == 0 || s.deaf {
		return
	}
	if s.queue == nil {
		s.queue = queues.Get().(*bytes.Buffer)
	}
	s.queue.Write(p)
}

func (s *socket) discard() {
	if s.queue != nil {
		s.queue.Reset()
		queues.Put(s.queue)
		s.queue = nil
	}
}

func (s *socket) deafen() {
	s.deaf = true
	s.discard()
}

// write sends head and then body. more says that another write follows soon.
func (s *socket) write(head, body []byte, more bool) {
	switch {
	case s.deaf:
	case s.tls != nil:
		full := s.queue != nil
		s.encrypt(head)
		s.encrypt(body)
		if !full {
			s.flush()
		}
	default:
		n := 0
		if s.queue == nil {
			n = s.transmit(head, body, more)
		}
		s.enqueue(head[min(n, len(head)):])
		s.enqueue(body[max(n-len(head), 0):])
	}
}

// flush gives the kernel as much of the queue as it takes.
func (s *socket) flush() {
	if s.queue == nil {
		return
	}
	if n := s.transmit(s.queue.Bytes(), nil, false); n < s.queued() {
		s.queue.Next(n)
	} else {
		s.discard()
	}
}

func (s *socket) transmit(head, body []byte, more bool) int {
	n, err := send(s.fd, head, body, more)
	if err != nil && !wouldWait(err) {
		s.deafen()
	}
	return n
}

// read fills some of first, or all of it and some of second.
func (s *socket) read(first, second []byte) (int, error) {
	switch {
	case len(s.rest) > 0:
		n := copy(first, s.rest)
		s.rest = s.rest[n:]
		return n, nil
	case s.end != nil:
		return 0, s.end
	}
	return s.fetch(first, second)
}

func (s *socket) fetch(first, second []byte) (n int, err error) {
	if s.tls == nil {
		n, err = receive(s.fd, first, second)
	} else if n, err = s.tls.Read(first); n > 0 {
		err = nil // it comes again
	}
	if n > 0 {
		s.remember(first[:min(n, len(first))])
		s.remember(second[:max(n-len(first), 0)])
	}
	return n, err
}

func (s *socket) remember(p []byte) {
	p = p[max(len(p)-len(s.tail), 0):]
	copy(s.tail[copy(s.tail[:], s.tail[len(p):]):], p)
}

// endsAbruptly reads ahead on a connection that the peer has hung up, and reports
// whether there is no goodbye at its end. All of that is in the kernel's buffer
// already, which bounds it.
func (s *socket) endsAbruptly() bool {
	for chunk := make([]byte, 4<<10); s.end == nil; {
		n, err := s.fetch(chunk, nil)
		if wouldWait(err) {
			return false
		}
		s.rest, s.end = append(s.rest, chunk[:n]...), err
	}
	return s.tail != goodbye
}

// ended reads and discards what has come, and reports whether no more can.
func (s *socket) ended(scratch []byte) bool {
	for {
		if _, err := receive(s.fd, scratch, nil); err != nil {
			return !wouldWait(err)
		}
	}
}

// undelivered returns how many of the bytes written the peer's kernel has not acknowledged.
func (s *socket) undelivered() int {
	n, err := unix.IoctlGetInt(s.fd, unix.SIOCOUTQ)
	if err != nil {
		n = 1 // the peer's hanging up will tell instead
	}
	return n + s.queued()
}

func (s *socket) close() {
	_ = unix.Close(s.fd) // it has nothing to report on a socket
	s.discard()
	*s = socket{fd: -1, deaf: true}
}

func wouldWait(err error) bool { return err == unix.EAGAIN } //nolint:errorlint // never wrapped, and on the path of every poll

// abrupt reports whether err is how the end of a process shows at its peers.
func abrupt(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, unix.ECONNRESET) || errors.Is(err, unix.EPIPE)
}
