package host

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorun-hpc/gorun/internal/auth"
	"github.com/gorun-hpc/gorun/internal/errs"
	"github.com/gorun-hpc/gorun/internal/reach"
	"github.com/gorun-hpc/gorun/transport"
)

// TCPOptions configures [NewTCP].
type TCPOptions struct {
	// Secret is the same on all ranks, and known to nobody else. Both ends of a
	// connection prove that they have it.
	Secret []byte
	// Interfaces holds the names of the network interfaces to use, or subnets.
	// None stands for all.
	Interfaces []string
	// Encrypt puts connections under TLS.
	Encrypt bool
}

// TCP is a Link to the ranks on other machines. Two ranks share one connection,
// which is made when either first sends.
//
// Go's poller would put a thread's wake-up into every message. So once a connection
// is made, it leaves package net, and whoever polls makes the system calls.
type TCP struct {
	env       transport.Env
	rank      int
	member    auth.Member
	directory *directory
	gate      *auth.Gate
	lookout   *lookout
	peers     []atomic.Pointer[tcpPeer] // nil until there is contact
	dials     sync.WaitGroup
	hasNews   atomic.Bool
	blocked   atomic.Int32 // connections that wait for room

	// mu guards what the engine shares with the goroutines that connect, and with the
	// lookout. Nothing that waits is called under it, and no Receiver.
	mu      sync.Mutex
	decided sync.Cond                  // a candidate has been chosen or dropped
	news    []*tcpPeer                 // those that have been connected or given up since the last Poll
	proven  map[reach.Stack]netip.Addr // an address that has worked, for each machine

	// The rest is the engine's alone.
	head   [frameHeaderBytes + joinBytes]byte
	open   []*tcpPeer // connected
	due    []*tcpPeer // to be read
	spare  [][]byte   // for inboxes
	vain   int        // looks at the sockets since there was traffic
	looked time.Time
	events readiness
}

// A tcpPeer is a rank that this one has had contact with.
type tcpPeer struct {
	rank int
	died atomic.Bool

	// Under TCP.mu.
	socket
	state      connectionState
	stopDial   context.CancelFunc // nil until this rank dials
	candidates int                // connections that may yet be chosen
	blocked    bool
	failure    error // why no connection could be made
	unreported bool  // that cost frames, and the engine has not heard

	// The engine's alone.
	inbox     inbox
	open, due bool
}

type connectionState uint8

const (
	unconnected connectionState = iota
	connected
	disconnected
)

// NewTCP returns the Factory of a [TCP], which listens on a port for as long as it
// is open. If all ranks share one network, as those of pretended machines do, that
// is a loopback port.
func NewTCP(o TCPOptions) transport.Factory {
	return func(ctx context.Context, env transport.Env) (transport.Transport, error) {
		if len(o.Secret) == 0 {
			return nil, errs.Invalidf("tcp needs a secret")
		}
		t := &TCP{
			env:    env,
			rank:   env.Rank(),
			member: auth.Member{Key: auth.NewKey(o.Secret), Purpose: "tcp link", Rank: env.Rank(), Encrypt: o.Encrypt},
			peers:  make([]atomic.Pointer[tcpPeer], env.Size()),
			proven: make(map[reach.Stack]netip.Addr),
		}
		t.decided.L = &t.mu
		listener, directory, err := publish(ctx, env, o.Interfaces)
		if err != nil {
			return nil, fmt.Errorf("tcp: %w", err)
		}
		t.directory = directory
		if t.lookout, err = newLookout(t.attend); err != nil {
			return nil, errors.Join(fmt.Errorf("tcp: %w", err), listener.Close())
		}
		t.gate = t.member.Guard(listener, t.admit, t.mismatch)
		return t, nil
	}
}

// Name implements transport.Transport.
func (t *TCP) Name() string { return "tcp" }

// Reaches implements transport.Link.
func (t *TCP) Reaches(peer int) bool { return t.env.Machine(peer) != t.env.Machine(t.rank) }

// Limits implements transport.Link.
func (t *TCP) Limits() transport.Limits {
	return transport.Limits{Payload: transport.MaxPayload, Eager: transport.MaxPayload}
}

// Died implements transport.Link.
func (t *TCP) Died(peer int) bool {
	p := t.peers[peer].Load()
	return p != nil && p.died.Load()
}

// Arm implements transport.Link.
func (t *TCP) Arm() { t.lookout.watch() }

// Nudge implements transport.Link. It has nothing to do, since any frame wakes a
// rank that has stopped polling.
func (t *TCP) Nudge(int) {}

// contact is called under mu.
func (t *TCP) contact(rank int) *tcpPeer {
	p := t.peers[rank].Load()
	if p == nil {
		p = &tcpPeer{rank: rank}
		t.peers[rank].Store(p)
	}
	return p
}

// attend does what cannot wait for the engine, and wakes that. The lookout calls it.
func (t *TCP) attend() {
	var events readiness
	t.mu.Lock()
	for _, e := range t.lookout.ready(&events) {
		p := t.peers[e.Fd].Load()
		if p.state != connected {
			continue
		}
		if e.Events&hasRoom != 0 {
			t.flush(p)
		}
		if e.Events&hungUp != 0 && p.endsAbruptly() {
			p.died.Store(true)
		}
	}
	t.mu.Unlock()
	t.hasNews.Store(true)
	t.env.Wake()
}
