package host

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/gorun-hpc/gorun/internal/auth"
)

// Two ranks may dial each other at once, so a new connection is only a candidate. The
// higher rank says with a byte that it is ready, and the lower answers with one on the
// first where it hears that. Frames wait until then, and so all take the same way.
//
// The higher rank thus knows of a candidate before it can carry a frame. It gives no
// peer up while there is one, and so cannot miss the last frames of one that has left.

const (
	// choiceLimit is how long a candidate waits for the other end's byte.
	choiceLimit = time.Minute
	// dialRounds is how many of its candidates a rank sees dropped before it gives up.
	dialRounds = 3
)

var errNotChosen = errors.New("it hung up on a new connection")

// connect starts to dial p, unless that has been done. It is called under mu.
func (t *TCP) connect(p *tcpPeer) {
	if p.stopDial != nil {
		return
	}
	addrs := t.directory.addresses(p.rank)
	proven := t.proven[t.directory.stacks[p.rank]]
	if i := slices.IndexFunc(addrs, func(a netip.AddrPort) bool { return a.Addr() == proven }); i >= 0 {
		addrs = addrs[i : i+1]
	}
	ctx, stop := context.WithCancel(context.Background())
	p.stopDial = stop
	t.dials.Go(func() {
		defer stop()
		t.dial(ctx, p, addrs)
	})
}

// dial returns once p is connected, by either end, or has been given up.
func (t *TCP) dial(ctx context.Context, p *tcpPeer, addrs []netip.AddrPort) {
	for round := 1; ; round++ {
		conn, err := t.member.Dial(ctx, addrs, p.rank)
		last := err != nil || round == dialRounds
		var worked netip.Addr
		if err == nil {
			worked = conn.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap()
			if err = t.propose(p.rank, conn); err != nil {
				err = fmt.Errorf("at %v: %w", conn.RemoteAddr(), err)
			}
		}
		if last && err != nil && ctx.Err() == nil {
			err = t.directory.explain(p.rank, err)
		}

		t.mu.Lock()
		if worked.IsValid() {
			t.proven[t.directory.stacks[p.rank]] = worked
		}
		for p.state == unconnected && p.candidates > 0 {
			t.decided.Wait()
		}
		if last {
			t.giveUp(p, err)
		}
		over := p.state != unconnected
		t.mu.Unlock()
		if over {
			return
		}
	}
}

func (t *TCP) admit(conn net.Conn, rank int) {
	if !t.serves(rank) {
		_ = conn.Close() // it is not wanted
		return
	}
	_ = t.propose(rank, conn) // the dialler tries again, or reports it
}

func (t *TCP) mismatch(err *auth.MismatchError) {
	if t.serves(err.Peer) {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.giveUp(t.contact(err.Peer), err)
	}
}

func (t *TCP) serves(rank int) bool { return 0 <= rank && rank < len(t.peers) && t.Reaches(rank) }

// propose makes conn a candidate, and returns nil if it is chosen. It closes conn.
func (t *TCP) propose(rank int, conn net.Conn) error {
	t.mu.Lock()
	p := t.contact(rank)
	p.candidates++
	t.mu.Unlock()

	candidate, err := newCandidate(conn)
	if err == nil {
		err = candidate.await(t.rank > rank)
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	defer t.decided.Broadcast()
	p.candidates--
	if err == nil && p.state != unconnected {
		err = errNotChosen
	}
	if err == nil && t.rank < rank {
		err = candidate.signal() // into an empty socket, so it does not wait
	}
	if err != nil {
		candidate.drop()
		return err
	}
	t.adopt(p, candidate)
	return nil
}

// await returns when the other end has signalled, having signalled first if it leads.
func (c *candidate) await(leads bool) error {
	err := c.conn.SetDeadline(time.Now().Add(choiceLimit))
	if err == nil && leads {
		err = c.signal()
	}
	if err == nil {
		_, err = io.ReadFull(c.conn, make([]byte, 1))
	}
	if errors.Is(err, io.EOF) {
		return errNotChosen
	}
	return err
}

func (c *candidate) signal() error {
	_, err := c.conn.Write([]byte{1})
	return err
}

// adopt is called under mu.
func (t *TCP) adopt(p *tcpPeer, c *candidate) {
	p.take(c)
	if err := t.lookout.add(p.fd, p.rank); err != nil {
		t.giveUp(p, err)
		p.close()
		return
	}
	p.state = connected
	t.flush(p)
	t.announce(p)
}

// giveUp records that there will be no connection to p, unless there has been one.
// It is called under mu.
func (t *TCP) giveUp(p *tcpPeer, why error) {
	if p.state != unconnected {
		return
	}
	p.died.Store(!errors.Is(why, errNotListening))
	p.state, p.failure, p.unreported = disconnected, why, p.died.Load() && p.queued() > 0
	p.discard()
	t.announce(p)
}

// announce tells Poll that p is no longer unconnected. It is called under mu.
func (t *TCP) announce(p *tcpPeer) {
	if p.stopDial != nil {
		p.stopDial()
	}
	t.news = append(t.news, p)
	t.hasNews.Store(true)
	t.env.Wake()
}
