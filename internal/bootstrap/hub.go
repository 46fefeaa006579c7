package bootstrap

import (
	"bufio"
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// NoPeer is the peer of a rank that blamed none.
const NoPeer = -1

// Hub is the launcher's side of a job: it serves the Job of every rank.
type Hub struct {
	size    int
	meeting *meeting
	ports   []*Port
	closed  chan struct{}
	running sync.WaitGroup
}

// Port is a Hub's connection to one rank.
type Port struct {
	// Socket is the rank's end, for it to inherit. The caller closes it.
	Socket *os.File

	hub     *Hub
	place   place
	inode   uint64 // of Socket
	fd      int    // of conn
	conn    *os.File
	replies chan reply    // closed by listen
	silent  chan struct{} // closed by listen, once the rank has left the meeting
	blamed  atomic.Int32
}

// A reply is the outcome of a round or, if there is no round, a single frame.
type reply struct {
	round *round
	frame frame
}

// NewHub returns a Hub for a job of size ranks.
func NewHub(size int) *Hub {
	return &Hub{size: size, meeting: newMeeting(size), closed: make(chan struct{})}
}

// Open starts to serve rank. Calls of Open and Close must not overlap.
func (h *Hub) Open(rank int) (*Port, error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	ours, theirs := fds[0], fds[1]
	var stat unix.Stat_t
	if err := errors.Join(unix.Fstat(theirs, &stat), unix.SetNonblock(ours, true)); err != nil {
		return nil, errors.Join(err, unix.Close(ours), unix.Close(theirs))
	}
	p := &Port{
		Socket:  os.NewFile(uintptr(theirs), "gorun's socket"),
		hub:     h,
		place:   onOneMachine(rank, h.size),
		inode:   stat.Ino,
		fd:      ours,
		conn:    os.NewFile(uintptr(ours), "a rank's socket"),
		replies: make(chan reply, 2), // room for an answer and a refusal
		silent:  make(chan struct{}),
	}
	p.blamed.Store(NoPeer)
	h.ports = append(h.ports, p)
	h.running.Go(p.listen)
	h.running.Go(p.answer)
	return p, nil
}

// Close hangs up on every rank, which kills any that has joined and still runs.
func (h *Hub) Close() {
	close(h.closed)
	for _, p := range h.ports {
		_ = p.conn.Close()
	}
	h.running.Wait()
}

// Environ returns the variables by which a process that has Socket as
// descriptor fd joins the job.
func (p *Port) Environ(fd int) []string {
	return append(p.place.environ(), envSocket+"="+socketRef{fd, p.inode}.String())
}

// Exited tells the Hub, before Close, that the rank's process has ended. It
// returns the peer that the rank blamed since its last Exchange, or that failed
// that Exchange, or NoPeer.
func (p *Port) Exited() (blamed int) {
	// The rank's children may hold its end open. This ends the stream all the
	// same, after the frames that are already in it.
	_ = unix.Shutdown(p.fd, unix.SHUT_RD)
	<-p.silent
	return int(p.blamed.Load())
}

func (p *Port) listen() {
	var err error
	for err == nil {
		var f frame
		if f, err = readFrame(p.conn); err == nil {
			err = p.handle(f)
		}
	}
	if violation, ok := errors.AsType[protocolError](err); ok {
		p.replies <- reply{frame: frame{kindRefused, []byte(violation)}}
	}
	close(p.replies)
	p.hub.meeting.leave(p.place.rank)
	close(p.silent)
}

// handle never blocks, so neither does Exited, whatever a rank sends.
func (p *Port) handle(f frame) error {
	mayAsk := len(p.replies) == 0
	switch {
	case f.kind == kindHello && mayAsk:
		p.replies <- reply{frame: frame{kindWelcome, []byte(p.place.String())}}
	case f.kind == kindExchange && mayAsk:
		p.blamed.Store(NoPeer)
		p.replies <- reply{round: p.hub.meeting.enter(p.place.rank, f.body)}
	case f.kind == kindBlame:
		peer, err := f.rank(p.hub.size)
		if err != nil {
			return err
		}
		p.blame(peer)
	default:
		return f.unexpected()
	}
	return nil
}

func (p *Port) blame(peer int) { p.blamed.CompareAndSwap(NoPeer, int32(peer)) }

func (p *Port) answer() {
	out := bufio.NewWriter(p.conn)
	for r := range p.replies {
		// Writing fails when the rank has gone, and listen deals with that.
		if p.write(out, r) != nil || out.Flush() != nil {
			return
		}
	}
}

func (p *Port) write(out io.Writer, r reply) error {
	if r.round == nil {
		return r.frame.writeTo(out)
	}
	select {
	case <-r.round.done:
	case <-p.hub.closed:
		return os.ErrClosed
	}
	if left := r.round.left; left != nil {
		p.blame(left.rank)
		return rankFrame(kindLeft, left.rank).writeTo(out)
	}
	for _, part := range r.round.parts {
		if err := (frame{kindPart, part}).writeTo(out); err != nil {
			return err
		}
	}
	return nil
}
