package auth

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"time"
)

const (
	// maxPending is the most handshakes that a Gate has under way.
	maxPending = 128
	// handshakeLimit is how long one may take.
	handshakeLimit = 20 * time.Second
	// When others wait, one is given up sooner: after silentGrace if it has shown
	// nothing, and after greetedGrace if it has shown a member's card.
	silentGrace  = 100 * time.Millisecond
	greetedGrace = 3 * time.Second
	// acceptPause is the wait after a failed Accept, for descriptors to come free.
	acceptPause = 10 * time.Millisecond
)

// Gate accepts connections, and lets those of members through.
type Gate struct {
	member   Member
	listener net.Listener
	admit    func(net.Conn, int)
	mismatch func(*MismatchError)
	stop     context.CancelFunc
	running  sync.WaitGroup
	room     chan struct{} // holds a token for each handshake

	mu      sync.Mutex
	pending []*visitor
}

// A visitor is a connection whose handshake is under way.
type visitor struct {
	evict   context.CancelFunc
	welcome time.Time // until when it need not make room
}

// Guard accepts connections from l until the Gate is closed. It hands those of members
// to admit, as [Member.Accept] returns them. A member that cannot be talked to is
// reported to mismatch, and anybody else is dropped without a word. Both functions are
// called from many goroutines at once, and Close waits for them.
func (m Member) Guard(l net.Listener, admit func(conn net.Conn, peer int), mismatch func(*MismatchError)) *Gate {
	ctx, stop := context.WithCancel(context.Background())
	g := &Gate{member: m, listener: l, admit: admit, mismatch: mismatch, stop: stop, room: make(chan struct{}, maxPending)}
	g.running.Go(func() { g.accept(ctx) })
	return g
}

// Close closes the listener, and the connections that have not been admitted.
func (g *Gate) Close() error {
	err := g.listener.Close()
	g.stop()
	g.running.Wait()
	return err
}

func (g *Gate) accept(ctx context.Context) {
	for ctx.Err() == nil {
		conn, err := g.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			g.evictOne()
			time.Sleep(acceptPause)
			continue
		}
		g.makeRoom()
		ctx, cancel := context.WithTimeout(ctx, handshakeLimit)
		v := &visitor{cancel, time.Now().Add(silentGrace)}
		g.mu.Lock()
		g.pending = append(g.pending, v)
		g.mu.Unlock()
		g.running.Go(func() { g.examine(ctx, v, conn) })
	}
}

func (g *Gate) makeRoom() {
	for len(g.room) == cap(g.room) {
		g.evictOne()
		select {
		case g.room <- struct{}{}:
			return
		case <-time.After(acceptPause):
		}
	}
	g.room <- struct{}{}
}

// evictOne ends the handshake that has outstayed its welcome the longest, if any has.
func (g *Gate) evictOne() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.pending) == 0 {
		return
	}
	v := slices.MinFunc(g.pending, func(a, b *visitor) int { return a.welcome.Compare(b.welcome) })
	if time.Now().After(v.welcome) {
		v.evict()
	}
}

func (g *Gate) examine(ctx context.Context, v *visitor, conn net.Conn) {
	h := &handshake{Member: g.member, conn: conn}
	err := h.run(ctx, h.challenge, func() error {
		g.mu.Lock()
		v.welcome = time.Now().Add(greetedGrace)
		g.mu.Unlock()
		return h.admit()
	})
	if err != nil {
		_ = conn.Close() // it is not wanted
	}
	v.evict()
	g.mu.Lock()
	g.pending = slices.DeleteFunc(g.pending, func(other *visitor) bool { return other == v })
	g.mu.Unlock()
	<-g.room

	if err == nil {
		g.admit(h.conn, int(h.theirs.From))
	} else if mismatch, ok := errors.AsType[*MismatchError](err); ok {
		g.mismatch(mismatch)
	}
}
