package mux

import (
	"bytes"
	"io"
	"sync"
)

// A Stream carries bytes both ways, for one reader and one writer at each end.
type Stream struct {
	session *Session
	number  uint32
	changed *sync.Cond

	unread bytes.Buffer
	owed   int  // bytes read, for which the peer has not yet had credit
	credit int  // bytes that the peer has room for
	ended  bool // by the peer's CloseWrite
	closed bool
}

// failure returns why the stream is out of use, or nil.
func (st *Stream) failure() error {
	if st.closed {
		return io.ErrClosedPipe
	}
	return st.session.err
}

// Read returns what arrived even if the session has failed since. It returns io.EOF
// only after the peer's CloseWrite.
func (st *Stream) Read(b []byte) (int, error) {
	n, credit, err := st.take(b)
	if credit > 0 { // if this fails the connection has, and reading it will too
		_ = st.session.send(frame{kind: kindCredit, stream: st.number, count: uint32(credit)})
	}
	return n, err
}

func (st *Stream) take(b []byte) (n, credit int, err error) {
	st.session.mu.Lock()
	defer st.session.mu.Unlock()
	for st.unread.Len() == 0 && !st.ended {
		if err := st.failure(); err != nil {
			return 0, 0, err
		}
		st.changed.Wait()
	}
	n, err = st.unread.Read(b)
	if st.owed += n; st.owed >= Window/4 {
		credit, st.owed = st.owed, 0
	}
	return n, credit, err
}

// Write waits while the peer's window is full.
func (st *Stream) Write(b []byte) (written int, err error) {
	for written < len(b) {
		n, err := st.reserve(min(len(b)-written, maxDataBytes))
		if err == nil {
			err = st.session.send(frame{kindData, st.number, uint32(n), b[written:][:n]})
		}
		if err != nil {
			return written, err
		}
		written += n
	}
	return written, nil
}

func (st *Stream) reserve(most int) (int, error) {
	st.session.mu.Lock()
	defer st.session.mu.Unlock()
	for st.credit == 0 && st.failure() == nil {
		st.changed.Wait()
	}
	n := min(most, st.credit)
	st.credit -= n
	return n, st.failure()
}

// CloseWrite ends what the peer reads. It follows the last Write.
func (st *Stream) CloseWrite() error {
	return st.session.send(frame{kind: kindEnd, stream: st.number})
}

// Send writes what r holds and, if all of it went, ends the stream.
func (st *Stream) Send(r io.Reader) error {
	if _, err := io.Copy(st, r); err != nil {
		return err
	}
	return st.CloseWrite()
}

// Close ends this end's waits for data and for credit. It tells the peer nothing.
func (st *Stream) Close() error {
	st.session.mu.Lock()
	defer st.session.mu.Unlock()
	st.closed = true
	st.changed.Broadcast()
	return nil
}
