package engine

import (
	"errors"
	"fmt"

	"github.com/gorun-hpc/gorun/internal/errs"
)

// Revocation spreads by flooding. Each member sends frameRevoke to all others
// once it has stopped touching their buffers, so a member that has heard from
// all the rest knows that its own buffers are free.

// revoke fails g on every rank.
func (g *Group) revoke(cause error) {
	if g.revokedBy != nil || g.closed {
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
		cause = fmt.Errorf("on %s: %w", g.name(g.rank), cause)
	}
	g.tellAll(newFrame(frameRevoke, noCarrier, 0).flagged(errors.Is(cause, errs.ErrPeerFailed)), errorPayload(cause))
}

func (g *Group) hearRevoke(from int, peerFailed bool, text string) {
	g.members[from].revoked = true
	if g.err == nil {
		g.engine.blame(g.members[from].peer)
	}
	g.revoke(&remoteError{text, peerFailed})
}

// quiet reports whether no live member can touch this one's buffers any more.
func (g *Group) quiet() bool {
	for rank, m := range g.members {
		if rank != g.rank && !m.revoked && !m.gone {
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
