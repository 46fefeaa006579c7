package bootstrap

import (
	"bufio"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"
)

// NoPeer is the peer of a rank that blamed none.
const NoPeer = -1

// Hub is the launcher's side of a job: it serves the Job of every rank.
type Hub struct {
	seats    []Seat
	machines []byte // as in a welcome
	meeting  *meeting
	ports    []*Port
	closed   chan struct{}
	receipt  chan struct{} // wakes awaitReceipts
	running  sync.WaitGroup
}

// Port is a Hub's connection to one rank.
type Port struct {
	// Socket is the rank's end of a Port from Open, for it to inherit. The caller closes it.
	Socket *os.File

	hub     *Hub
	seat    Seat
	pair    *Pair // nil unless the Port is from Open
	conn    io.ReadWriteCloser
	replies chan reply    // closed by listen
	silent  chan struct{} // closed by listen, once the rank has left the meeting
	blamed  atomic.Int32

	questions, receipts atomic.Int64 // rounds that the rank has entered, and whose outcome it has

	// These belong to listen.
	challenge []byte // that awaits its proof
	proven    bool
}

// A reply is the outcome of a round or, if there is no round, a single frame.
type reply struct {
	round *round
	frame frame
}

// NewHub returns a Hub for a job of size ranks on one machine.
func NewHub(size int) *Hub { return NewHubAcross(make([]int, size)) }

// NewHubAcross returns a Hub for a job with a new secret, whose ranks are on the
// given machines. There are at most MaxJobRanks, numbered from 0 to less than that.
func NewHubAcross(machines []int) *Hub { return newHub(machines, rand.Text()) }

func newHub(machines []int, secret string) *Hub {
	seats, crowd := make([]Seat, len(machines)), map[int]int{}
	for rank, machine := range machines {
		seats[rank] = Seat{Rank: rank, Size: len(machines), LocalRank: crowd[machine], Secret: secret}
		crowd[machine]++
	}
	for rank, machine := range machines {
		seats[rank].LocalSize = crowd[machine]
	}
	return &Hub{
		seats:    seats,
		machines: appendMachines(nil, machines),
		meeting:  newMeeting(len(machines)),
		closed:   make(chan struct{}),
		receipt:  make(chan struct{}, 1),
	}
}

// Seat returns what must be in rank's environment.
func (h *Hub) Seat(rank int) Seat { return h.seats[rank] }

// Open starts to serve a rank that this process will start. Calls of Open, Serve
// and Close must not overlap.
func (h *Hub) Open(rank int) (*Port, error) {
	pair, err := NewPair()
	if err != nil {
		return nil, err
	}
	p := h.Serve(rank, pair)
	p.Socket, p.pair = pair.Socket, pair
	return p, nil
}

// Serve starts to serve rank over conn, which it takes over: say, a relay to a
// Pair on another machine. Closing conn must end calls of its Read and Write.
func (h *Hub) Serve(rank int, conn io.ReadWriteCloser) *Port {
	p := &Port{
		hub:     h,
		seat:    h.seats[rank],
		conn:    conn,
		replies: make(chan reply, 2), // room for an answer and a refusal
		silent:  make(chan struct{}),
	}
	p.blamed.Store(NoPeer)
	h.ports = append(h.ports, p)
	h.running.Go(p.listen)
	h.running.Go(p.answer)
	return p
}

// Close hangs up on every rank, which kills any that has joined and still runs.
func (h *Hub) Close() {
	close(h.closed)
	for _, p := range h.ports {
		_ = p.conn.Close()
	}
	h.running.Wait()
}

// awaitReceipts waits until every rank has left, or has the outcome of as many of
// the first rounds as it has entered. One call may wait at a time.
func (h *Hub) awaitReceipts(ctx context.Context, rounds int64) error {
	for _, p := range h.ports {
		for present := true; present && p.receipts.Load() < min(rounds, p.questions.Load()); {
			select {
			case <-h.receipt:
			case <-p.silent:
				present = false
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
	return nil
}

// Environ returns the variables by which a process that has Socket as
// descriptor fd joins the job. The Port must be from Open.
func (p *Port) Environ(fd int) []string { return p.seat.Environ(p.pair, fd) }

// Exited tells the Hub, before Close, that the rank's process has ended. It
// returns the peer that the rank blamed since its last Exchange, or that failed
// that Exchange, or NoPeer. On a Port from Serve it waits until conn's Read fails,
// which a relay brings about with Pair.CloseRead.
func (p *Port) Exited() (blamed int) {
	if p.pair != nil {
		_ = p.pair.CloseRead()
	}
	<-p.silent
	return int(p.blamed.Load())
}

func (p *Port) listen() {
	var err error
	for err == nil {
		var f frame
		if f, err = readFrame(p.conn, MaxExchangeBytes); err == nil {
			err = p.handle(f)
		}
	}
	if violation, ok := errors.AsType[protocolError](err); ok {
		p.replies <- reply{frame: frame{kindRefused, []byte(violation)}}
	}
	close(p.replies)
	p.hub.meeting.leave(p.seat.Rank)
	close(p.silent)
}

// handle never blocks, so neither does Exited, whatever a rank sends.
func (p *Port) handle(f frame) error {
	mayAsk := len(p.replies) == 0
	switch {
	case f.kind == kindHello && mayAsk:
		// A wrapper script may run one program after another, and each says hello.
		p.challenge, p.proven = []byte(rand.Text()), false
		p.replies <- reply{frame: frame{kindChallenge, p.challenge}}
	case f.kind == kindProof && mayAsk && p.challenge != nil:
		if !hmac.Equal(f.body, prove(keyFrom(p.seat.Secret), p.challenge)) {
			return protocolError(envSecret + " is not what gorun set it to")
		}
		p.challenge, p.proven = nil, true
		p.replies <- reply{frame: welcomeFrame(p.seat.Rank, p.hub.machines)}
	case !p.proven:
		return f.unexpected()
	case f.kind == kindExchange && mayAsk:
		p.blamed.Store(NoPeer)
		p.questions.Add(1)
		p.replies <- reply{round: p.hub.meeting.enter(p.seat.Rank, f.body)}
	case f.kind == kindReceipt:
		p.receipts.Add(1)
		select {
		case p.hub.receipt <- struct{}{}:
		default:
		}
	case f.kind == kindBlame:
		peer, err := f.rank(p.seat.Size)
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
