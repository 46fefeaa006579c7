package engine

import (
	"errors"
	"fmt"

	"github.com/gorun-hpc/gorun/internal/errs"
	"github.com/gorun-hpc/gorun/transport"
)

// Group is the state behind one communicator: its matching queues, its
// collectives, and whether it still works.
//
// Revocation spreads by flooding. Each member sends frameRevoke to all others
// once it has stopped touching their buffers, so a member that has heard from
// all the rest knows that its own buffers are free.
type Group struct {
	engine     *Engine
	posted     queue[Request]
	unexpected queue[message]

	runs    queue[run] // collectives in the order of their calls; the first is running
	exposed bool       // peers may reach the buffers of the running one

	err       error // what every operation now fails with
	revokedBy error // the cause, once revoked
	announced bool
	heardFrom map[int]bool
}

// Rank returns this rank's number in g.
func (g *Group) Rank() int { return g.engine.rank }

// Size returns the number of ranks in g.
func (g *Group) Size() int { return g.engine.size }

// Usable returns the error that any operation on g would fail with, if any.
func (g *Group) Usable() error {
	g.engine.mu.Lock()
	defer g.engine.mu.Unlock()
	return g.err
}

// fail cancels what is pending and refuses what comes later.
func (g *Group) fail(err error) {
	e := g.engine
	g.err = err
	for r := range g.posted.all() {
		r.cancel(err)
	}
	for _, to := range e.backlog {
		for o := range e.peers[to].outbox.all() {
			if o.request != nil {
				o.request.cancel(err)
			}
		}
	}
	for _, t := range e.transfers {
		t.withdraw(err)
	}
}

func (g *Group) close() {
	g.fail(errs.ErrClosed)
	for r := range g.runs.all() {
		if r.call.Signature.Count != transport.Refused {
			g.revoke(fmt.Errorf("%w: rank %d closed its communicator during %v", errs.ErrPeerFailed, g.Rank(), r.call.Kind))
		}
	}
}

// revoke fails g on every rank.
func (g *Group) revoke(cause error) {
	if g.revokedBy != nil {
		return
	}
	g.revokedBy = cause
	if g.err == nil {
		g.fail(fmt.Errorf("%w: %w", errs.ErrRevoked, cause))
	}
	if g.runs.empty() {
		g.announce()
	}
}

// announce tells the other members, once, that this one has let go of their buffers.
func (g *Group) announce() {
	if g.revokedBy == nil || g.announced {
		return
	}
	g.announced = true
	cause := g.revokedBy
	if _, heard := errors.AsType[*remoteError](cause); !heard {
		cause = fmt.Errorf("on rank %d: %w", g.Rank(), cause)
	}
	f, text := newFrame(frameRevoke, noCarrier, 0).flagged(errors.Is(cause, errs.ErrPeerFailed)), errorPayload(cause)
	for to := range g.Size() {
		if to != g.Rank() {
			g.engine.post(to, f, text, nil)
		}
	}
}

func (g *Group) hearRevoke(from int, peerFailed bool, text string) {
	if g.heardFrom == nil {
		g.heardFrom = make(map[int]bool)
	}
	g.heardFrom[from] = true
	if g.err == nil {
		g.engine.blame(from)
	}
	g.revoke(&remoteError{text, peerFailed})
}

// quiet reports whether no live member can touch this one's buffers any more.
func (g *Group) quiet() bool {
	for rank := range g.Size() {
		if rank != g.Rank() && !g.heardFrom[rank] && !g.engine.peers[rank].left {
			return false
		}
	}
	return true
}

// A remoteError is the cause of a revocation that began on another rank.
type remoteError struct {
	text       string
	peerFailed bool
}

func (e *remoteError) Error() string { return e.text }

func (e *remoteError) Is(target error) bool { return e.peerFailed && target == errs.ErrPeerFailed }
