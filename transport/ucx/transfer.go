package ucx

import (
	"fmt"

	"github.com/gorun-hpc/gorun/internal/errs"
	"github.com/gorun-hpc/gorun/internal/ucx"
	"github.com/gorun-hpc/gorun/transport"
)

// A transfer is one end of a move. The active end is the one whose engine asked for it.
// At the passive end the engine knows only that it has described the buffer.
//
//	pull    pull →  ← offer  ← outcome
//	push    offer →  ← outcome
//
// The passive end tells its outcome after letting go of its buffer, and the active end
// is done only then. So neither engine hears of the end while UCX holds its buffer.
type transfer struct {
	transport *Transport
	peer      *peer
	name      ucx.Token
	region    *ucx.Region
	size      int
	err       error

	moving   bool      // UCX has the region
	asker    ucx.Token // at the passive end, the active one's name
	awaiting bool      // at the active end, the outcome has not come
}

func (p *peer) failure(why string) error {
	return fmt.Errorf("%w: a transfer with rank %d broke off: %s", errs.ErrPeerFailed, p.rank, why)
}

// withSpan and spanOf put a span in a header, and take it out.
func withSpan(h ucx.Header, s ucx.Span) ucx.Header {
	h.B, h.C = s.Address, uint64(s.Size)<<1
	if s.OnDevice {
		h.C |= 1
	}
	return h
}

func spanOf(h *ucx.Header) ucx.Span {
	return ucx.Span{Address: h.B, Size: int(h.C >> 1), OnDevice: h.C&1 != 0}
}

// newTransfer returns one that is already over if it cannot start.
func (t *Transport) newTransfer(p *peer, s ucx.Span, writable bool, asker ucx.Token) *transfer {
	t.serial++
	x := &transfer{transport: t, peer: p, name: t.serial, size: s.Size, asker: asker}
	t.transfers[x.name] = x
	p.transfers++
	var err error
	if p.presence != present || !p.connected {
		x.err = p.failure("it has left")
	} else if x.region, err = t.worker.Map(s, writable); err != nil {
		x.err = declined(err)
	}
	if x.err != nil {
		t.settle(x)
	}
	return x
}

func (t *Transport) startTransfer(p *peer, local, remote ucx.Span, push bool) *transfer {
	x := t.newTransfer(p, local, !push, 0)
	if x.err != nil {
		return x
	}
	if x.awaiting = true; push {
		t.offer(x, withSpan(ucx.Header{Kind: kindPushed, A: uint64(x.name)}, remote))
	} else {
		t.tell(p, withSpan(ucx.Header{Kind: kindPull, A: uint64(x.name)}, remote), nil)
	}
	return x
}

func (t *Transport) offer(x *transfer, h ucx.Header) {
	x.moving = true
	t.worker.Offer(x.peer.endpoint, t.sign(x.peer, h), x.region, x.name)
}

func (t *Transport) servePull(p *peer, h *ucx.Header) {
	if x := t.newTransfer(p, spanOf(h), false, ucx.Token(h.A)); x.err == nil {
		t.offer(x, ucx.Header{Kind: kindPulled, A: h.A})
	}
}

// Offer implements ucx.Handler.
func (t handler) Offer(h ucx.Header, size int, o ucx.Offer) {
	var x *transfer
	switch p := t.sender(&h); {
	case p == nil:
	case h.Kind == kindPulled:
		x = t.awaited(p, &h)
	case h.Kind == kindPushed && spanOf(&h).Size == size:
		x = t.newTransfer(p, spanOf(&h), true, ucx.Token(h.A))
	}
	if x == nil || x.err != nil || x.moving || x.size != size {
		t.worker.Reject(o)
		return
	}
	x.moving = true
	t.worker.Accept(o, x.region, x.name)
}

// awaited returns the active end that a message from p is about, or nil.
func (t *Transport) awaited(p *peer, h *ucx.Header) *transfer {
	if x := t.transfers[ucx.Token(h.A)]; x != nil && x.peer == p && x.awaiting {
		return x
	}
	return nil
}

// Completed implements ucx.Handler.
func (t handler) Completed(name ucx.Token, err error) {
	x := t.transfers[name]
	if err != nil {
		// Nothing else would make UCX let go at the other end.
		x.fail(x.peer.failure(err.Error()))
		t.lose(x.peer, err)
	}
	x.moving = false
	t.settle(x)
}

func (t *Transport) hearOutcome(p *peer, h *ucx.Header, why string) {
	x := t.awaited(p, h)
	if x == nil {
		return
	}
	if x.awaiting = false; why != "" {
		x.fail(fmt.Errorf("%w on rank %d: %s", transport.ErrDeclined, p.rank, why))
	}
	t.settle(x)
}

// abandonTransfers ends those with a peer that has left, as soon as UCX lets go of them.
func (t *Transport) abandonTransfers(p *peer) {
	for _, x := range t.transfers {
		if x.peer == p {
			x.awaiting = false
			x.fail(p.failure("it has left"))
			t.settle(x)
		}
	}
}

func (x *transfer) fail(err error) {
	if x.err == nil {
		x.err = err
	}
}

func (x *transfer) over() bool { return !x.moving && !x.awaiting }

// settle ends x if nothing more can happen to it.
func (t *Transport) settle(x *transfer) {
	if !x.over() {
		return
	}
	t.unmap(x)
	delete(t.transfers, x.name)
	p := x.peer
	if p.transfers--; p.hasLeft() {
		t.list(p)
		t.env.Wake()
	}
	switch h := (ucx.Header{Kind: kindOutcome, A: uint64(x.asker)}); {
	case x.asker == 0:
		t.wakeIfArmed()
	case x.err == nil:
		t.tell(p, h, nil)
	default:
		t.tell(p, h, []byte(x.err.Error()))
	}
}

func (t *Transport) unmap(x *transfer) {
	if x.region != nil {
		t.worker.Unmap(x.region)
	}
}

// Poll implements transport.Task. The Link's Poll and the pump do the work.
func (x *transfer) Poll() (transport.State, error) {
	x.transport.mu.Lock()
	defer x.transport.mu.Unlock()
	if !x.over() {
		return transport.Waiting, nil
	}
	return transport.Done, x.err
}
