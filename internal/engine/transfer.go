package engine

import (
	"fmt"

	"github.com/gorun-hpc/gorun/internal/errs"
	"github.com/gorun-hpc/gorun/transport"
)

// A transfer is one end of a rendezvous: a message that stays in the sender's
// buffer until it is matched. The sender offers it, and the receiver picks one
// of three ways:
//
//	pull    the receiver copies it      offer →  ← taken
//	push    the sender copies it        offer →  ← accept   pushed →
//	stream  it travels in frames        offer →  ← accept   data → data → ...
//
// A pull or a push that its Mover declines becomes a stream, and a stream is
// staged at each end that is on a device. The receiver picks only after the
// fences of both ends have passed.
//
// A small synchronous message is enclosed in its offer, and only the answer remains.
type transfer struct {
	engine   *Engine
	group    *Group
	rank     int // of the other end
	id       transferID
	size     int
	phase    phase
	enclosed bool

	polled  node[transfer] // in engine.active
	inLine  node[transfer] // for a turn
	hasTurn bool

	request   *Request // nil while unmatched at the receiver
	unmatched *message
	cause     error // why the sender asked to withdraw

	via           carrierID
	local, remote transport.Descriptor
	senderReady   bool // the sender's fence has passed
	copy          transport.Task

	streamed int
	source   transport.Source
	sink     transport.Sink
	eager    []byte // a message that came whole, on its way to a device
}

type transferID struct {
	peer    int
	serial  uint32
	sending bool
}

type phase uint8

const (
	awaitingPeer phase = iota
	awaitingFence
	choosing // the receiver picks a way
	pushing  // the sender starts its copy
	copying
	opening // a stream waits for staging memory
	streaming
	ended
)

func (g *Group) newTransfer(rank int, serial uint32, sending bool, size int) *transfer {
	t := g.engine.spareTransfers.get()
	*t = transfer{
		engine: g.engine, group: g, rank: rank, id: transferID{g.members[rank].peer, serial, sending},
		size: size, via: noCarrier, local: t.local[:0], remote: t.remote[:0],
	}
	return t
}

// crowdedTransfers is a size of Engine.transfers that is not worth keeping once it is empty.
const crowdedTransfers = 1024

func (e *Engine) register(t *transfer) {
	e.transfers[t.id] = t
	e.crowded = e.crowded || len(e.transfers) > crowdedTransfers
}

func (e *Engine) unregister(t *transfer) {
	if delete(e.transfers, t.id); e.crowded && len(e.transfers) == 0 {
		e.transfers, e.crowded = make(map[transferID]*transfer), false
	}
}

func (g *Group) newOffer(r *Request) *transfer {
	g.expect(r.op.Rank)
	g.engine.serial++
	t := g.newTransfer(r.op.Rank, g.engine.serial, true, r.buffer.Len())
	g.engine.register(t)
	t.request, r.transfer = r, t
	return t
}

// enclose offers a message together with its bytes.
func (g *Group) enclose(r *Request, payload []byte) {
	t := g.newOffer(r)
	t.enclosed = true
	f := newFrame(frameEnclosed, noCarrier, t.id.serial).about(g.members[r.op.Rank].id)
	g.engine.post(t.id.peer, f.announcing(&r.buffer, r.op.Tag), payload, r)
}

// offer starts the rendezvous of a send.
func (g *Group) offer(r *Request) {
	e, t := g.engine, g.newOffer(r)
	for _, c := range e.movers {
		if d, ok := c.describe(t.local, t.id.peer, r.buffer.Buffer); ok {
			t.via, t.local = c.id, d
			break
		}
	}
	if t.senderReady = r.fence.clear(); !t.senderReady {
		t.enter(awaitingFence)
	}
	f := newFrame(frameOffer, t.via, t.id.serial).about(g.members[r.op.Rank].id)
	e.post(t.id.peer, f.announcing(&r.buffer, r.op.Tag).flagged(t.senderReady), t.local, r)
}

func (g *Group) hearOffer(source int, f frame, remote []byte) *transfer {
	t := g.newTransfer(source, f.serial(), false, f.envelope(source).size)
	g.engine.register(t)
	t.enclosed = f.kind() == frameEnclosed
	t.via, t.senderReady, t.remote = f.via(), f.flag(), append(t.remote, remote...)
	return t
}

// match gives an offer its receive.
func (t *transfer) match(r *Request) {
	t.request, r.transfer, t.unmatched = r, t, nil
	t.enter(choosing)
}

// dismiss ends an offer whose receive has rejected it, or has its bytes already.
func (t *transfer) dismiss() {
	t.via, t.unmatched = noCarrier, nil
	t.tell(frameTaken, nil)
	t.end(nil)
}

func (t *transfer) tell(kind frameKind, payload []byte) {
	t.engine.post(t.id.peer, newFrame(kind, t.via, t.id.serial), payload, nil)
}

// hear handles a frame from the other end, or reports false if it has to wait.
func (t *transfer) hear(f frame, payload []byte) bool {
	switch f.kind() {
	case frameReady:
		if t.senderReady = true; t.request != nil {
			t.enter(choosing)
		}
	case frameWithdraw:
		if t.unmatched != nil {
			t.tell(frameWithdrawn, nil)
			t.end(nil)
		}
	case frameWithdrawn:
		t.end(t.cause)
	case frameAccept:
		if t.via = f.via(); t.via == noCarrier {
			t.enter(opening)
		} else {
			t.remote = append(t.remote[:0], payload...)
			t.enter(pushing)
		}
	case frameData:
		return t.hearData(payload)
	case frameNotPushed:
		t.enter(opening)
	case framePushed, frameTaken:
		if t.via = f.via(); t.via != noCarrier {
			t.countCopy()
		} else if t.enclosed {
			t.count(t.engine.peers[t.id.peer].link.carrier)
		}
		t.end(nil)
	case frameSendFailed, frameRecvFailed:
		t.end(fmt.Errorf("%w: %s could not move the message: %s", errs.ErrPeerFailed, t.group.name(t.rank), payload))
	}
	return true
}

// withdraw asks the receiver to forget the offer. Until it agrees, it may still
// read the buffer.
func (t *transfer) withdraw(cause error) {
	if t.id.sending && t.cause == nil {
		t.cause = cause
		t.tell(frameWithdraw, nil)
	}
}

func (t *transfer) peerGone() {
	switch {
	case t.unmatched != nil:
		t.end(nil)
	case t.phase == copying:
		// The buffer is not free until the copy has stopped.
	case t.id.sending || t.streamed < t.size:
		t.end(t.group.lost(t.rank))
	}
}

// enter moves to a phase that needs polling.
func (t *transfer) enter(p phase) {
	t.phase = p
	if !t.polled.queued() {
		t.engine.active.push(&t.polled, t)
	}
}

func (e *Engine) pollTransfers() (state transport.State) {
	for t := range e.active.all() {
		state = max(state, t.poll())
		if t.phase == ended || t.phase == awaitingPeer || t.inLine.queued() {
			e.active.remove(&t.polled)
		}
		if t.phase == ended {
			e.spareTransfers.put(t)
		}
	}
	return state
}

func (t *transfer) poll() transport.State {
	if t.phase == ended {
		return transport.Waiting
	}
	state, err := t.step()
	if err != nil {
		t.fail(err)
		return transport.Moved
	}
	return state
}

func (t *transfer) step() (transport.State, error) {
	if passed, err := t.request.fence.passed(); !passed {
		return transport.Busy, err
	}
	if !t.id.sending && !t.hasTurn && !t.takeTurn() {
		return transport.Waiting, nil
	}
	switch t.phase {
	case awaitingFence:
		t.phase = awaitingPeer
		t.tell(frameReady, nil)
		return transport.Moved, nil
	case choosing:
		return t.choose()
	case pushing:
		return t.startCopy()
	case copying:
		return t.pollCopy()
	case opening:
		return t.openStream()
	default:
		return t.pollStream()
	}
}

// fail ends a transfer that went wrong at this end, and tells the other.
func (t *transfer) fail(err error) {
	if t.request.unsent != nil {
		t.request.cancel(err)
		return
	}
	if t.id.sending {
		t.tell(frameSendFailed, errorPayload(err))
	} else if t.eager == nil {
		t.tell(frameRecvFailed, errorPayload(err))
	}
	t.end(err)
}

func errorPayload(err error) []byte {
	text := err.Error()
	return []byte(text[:min(len(text), transport.MinPayload)])
}

func (t *transfer) end(err error) {
	e := t.engine
	if closeErr := t.closeStream(); err == nil {
		err = closeErr
	}
	if t.unmatched != nil {
		t.group.forget(t.unmatched)
	}
	if t.request != nil {
		t.request.finish(err)
	}
	if t.eager == nil {
		e.unregister(t)
	}
	t.passTurn()
	t.phase, t.request, t.unmatched = ended, nil, nil
	if !t.polled.queued() {
		e.spareTransfers.put(t)
	}
}
