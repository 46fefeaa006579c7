// Package mux carries numbered byte streams over one connection. Each has its own
// window, so one that nobody reads holds up no other and takes bounded memory.
package mux

import (
	"bufio"
	"errors"
	"io"
	"sync"
)

// Window is the most bytes that a stream holds for its reader.
const Window = 256 << 10

// ErrEnded is a session's error when its connection has reached its end.
var ErrEnded = errors.New("the connection has ended")

// A Session is one end of a connection.
type Session struct {
	limit int

	writing sync.Mutex
	w       io.Writer
	wire    []byte

	mu      sync.Mutex // also guards the fields of the streams
	streams map[uint32]*Stream
	err     error
}

// New starts a session with streams numbered from 0 to less than limit. It lasts
// until reading r fails, which is the caller's to bring about.
func New(r io.Reader, w io.Writer, limit int) *Session {
	s := &Session{limit: limit, w: w, streams: map[uint32]*Stream{}}
	go s.receive(bufio.NewReader(r))
	return s
}

// Stream returns the stream with the given number. Streams need no opening: the two
// ends agree on what each number is for.
func (s *Session) Stream(number int) *Stream {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stream(uint32(number))
}

func (s *Session) stream(number uint32) *Stream {
	if s.streams[number] == nil {
		s.streams[number] = &Stream{session: s, number: number, changed: sync.NewCond(&s.mu), credit: Window}
	}
	return s.streams[number]
}

// receive waits for nothing but r, and never writes, so the two ends cannot deadlock.
func (s *Session) receive(r io.Reader) {
	var err error
	for buffer := new([maxDataBytes]byte); err == nil; {
		var f frame
		if f, err = readFrame(r, buffer); err == nil {
			err = s.deliver(f)
		}
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = ErrEnded // which no reader takes for the end of its stream
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.err = err
	for _, st := range s.streams {
		st.changed.Broadcast()
	}
}

func (s *Session) deliver(f frame) error {
	if int64(f.stream) >= int64(s.limit) {
		return garbledf("a frame is for stream %d of %d", f.stream, s.limit)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	st := s.stream(f.stream)
	defer st.changed.Broadcast()
	switch count := int(f.count); {
	case f.kind == kindCredit && st.credit+count <= Window:
		st.credit += count
	case f.kind == kindData && !st.ended && st.unread.Len()+st.owed+count <= Window:
		st.unread.Write(f.data)
	case f.kind == kindEnd && !st.ended:
		st.ended = true
	default:
		return garbledf("stream %d went past its window or its end", f.stream)
	}
	return nil
}

func (s *Session) send(f frame) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.wire = f.appendTo(s.wire[:0])
	_, err := s.w.Write(s.wire)
	return err
}
