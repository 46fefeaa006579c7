package ucx

import (
	"fmt"
	"slices"
	"time"

	"github.com/gorun-hpc/gorun/internal/errs"
	"github.com/gorun-hpc/gorun/internal/ucx"
)

// A rank that closes says bye to each peer that it knows of, and stays until they have
// answered. It has answered every first message, too. So a peer that fails after it has
// been heard from has died. One that never answered may have closed before it was first
// sent to, and is taken to have.

type presence uint8

const (
	present presence = iota
	closed
	died
)

const (
	// farewellPatience is how long Close waits for a peer that is neither running nor known to be dead.
	farewellPatience = 10 * time.Second
	// quietPatience is how long it waits for what nobody may be left to receive.
	quietPatience = time.Second
)

// greet answers the first message from p.
func (t *Transport) greet(p *peer) {
	if t.closing {
		t.tell(p, ucx.Header{Kind: kindBye}, nil)
	} else {
		t.tell(p, ucx.Header{Kind: kindHello}, nil)
	}
}

// Failed implements ucx.Handler.
func (t handler) Failed(endpoint ucx.Token, err error) { t.lose(t.peers[endpoint], err) }

func (t *Transport) lose(p *peer, err error) {
	t.disconnect(p)
	if p.heard > 0 {
		t.depart(p, died, fmt.Errorf("it has died, or ucx has lost the way to it (%w)", err))
	} else {
		t.depart(p, closed, fmt.Errorf("it had left before it was first sent to, or ucx finds no way to it (%w)", err))
	}
}

func (t *Transport) disconnect(p *peer) {
	if p.connected {
		p.connected = false
		t.worker.Disconnect(p.endpoint)
	}
}

// depart notes that p has left, unless it had already.
func (t *Transport) depart(p *peer, how presence, why error) {
	if p.presence != present {
		return
	}
	p.presence, p.why = how, why
	t.died[p.rank].Store(how == died)
	if p.transfers > 0 {
		t.disconnect(p)
		t.abandonTransfers(p)
	}
	t.list(p)
	t.env.Wake()
}

// hasLeft reports whether Left is due. The program may then free what UCX was moving.
func (p *peer) hasLeft() bool {
	return p.presence != present && len(p.inbox) == 0 && p.transfers == 0 && !p.reported
}

// Died implements transport.Link.
func (t *Transport) Died(peer int) bool { return t.died[peer].Load() }

// Close implements transport.Transport. It returns once the frames that were sent have
// reached the ranks that are still there, whatever their programs are doing.
func (t *Transport) Close() error {
	t.stopPump()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closing = true
	for p := range t.known {
		if p.presence == present {
			t.tell(p, ucx.Header{Kind: kindBye}, nil)
		}
	}
	silent := func(p *peer) bool { return p != nil && p.presence == present && !p.answered }
	t.pumpUntil(farewellPatience, func() bool { return !slices.ContainsFunc(t.peers, silent) })
	lost := errs.UndeliveredError{}
	for p := range t.known {
		if silent(p) {
			lost[p.rank] = fmt.Errorf("it has not confirmed them over ucx within %v", farewellPatience)
		}
	}
	t.pumpUntil(quietPatience, t.worker.Quiet)
	t.pumpUntil(quietPatience, func() bool {
		for p := range t.known {
			t.disconnect(p)
		}
		return t.worker.Quiet() && len(t.transfers) == 0
	})
	for p := range t.known {
		for _, m := range p.inbox {
			t.worker.Release(m)
		}
		for _, m := range p.early {
			t.worker.Release(m)
		}
	}
	for _, x := range t.transfers {
		t.unmap(x)
	}
	return lost.Join(t.release())
}

func (t *Transport) known(yield func(*peer) bool) {
	for _, p := range t.peers {
		if p != nil && !yield(p) {
			return
		}
	}
}
