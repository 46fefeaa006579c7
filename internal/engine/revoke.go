package engine

import (
	"errors"
	"fmt"

	"github.com/gorun-hpc/gorun/internal/errs"
)

// A member sends frameRevoke only once it has stopped touching the others' buffers, and
// at most once to each. It sends it
//
//   - to the members 1, 2, 4 and so on ahead, which is how the news travels fast;
//   - to the next member that is not gone, which is why it reaches all;
//   - to its acquaintances and to all on its machine, which is why those hear of the
//     revocation before they hear of this member's Close, and why quiet comes true.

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

// announce spreads a revocation, once this member has let go of the others' buffers.
func (g *Group) announce() {
	if g.revokedBy == nil || g.announced != nil {
		return
	}
	heard, ok := errors.AsType[*remoteError](g.revokedBy)
	if g.announced = heard; !ok {
		text := fmt.Sprintf("on %s: %v", g.name(g.rank), g.revokedBy)
		g.announced = &remoteError{text, errors.Is(g.revokedBy, errs.ErrPeerFailed), g.engine.rank}
	}
	for step := 1; step < g.Size(); step *= 2 {
		g.warn((g.rank + step) % g.Size())
	}
	for rank, m := range g.members {
		if m.acquainted || g.near(rank) {
			g.warn(rank)
		}
	}
	g.passOn()
}

// warn tells a member of the revocation, if that has been announced.
func (g *Group) warn(rank int) {
	m, news := &g.members[rank], g.announced
	if news != nil && rank != g.rank && !m.warned && !m.gone && (!g.engine.peers[m.peer].died || g.near(rank)) {
		m.warned = true
		g.tell(rank, newFrame(frameRevoke, noCarrier, uint32(news.origin)).flagged(news.peerFailed), errorPayload(news))
	}
}

// heir returns the member that this one has yet to pass a revocation on to, if any.
func (g *Group) heir() (rank int, ok bool) {
	for step := 1; step < g.Size() && g.revokedBy != nil; step++ {
		rank = (g.rank + step) % g.Size()
		switch m := &g.members[rank]; {
		case g.engine.peers[m.peer].died:
		case m.revoked:
			return 0, false
		case !m.gone:
			return rank, true
		}
	}
	return 0, false
}

func (g *Group) passOn() {
	if rank, ok := g.heir(); ok {
		g.warn(rank)
	}
}

// passedOn reports whether a revocation would go on spreading without this member.
func (g *Group) passedOn() bool {
	_, owes := g.heir()
	return !owes
}

func (g *Group) hearRevoke(from int, cause *remoteError) {
	g.members[from].revoked = true
	if g.err == nil {
		g.engine.blame(cause.origin)
	}
	g.revoke(cause)
}

// near reports whether a member is on this machine.
func (g *Group) near(rank int) bool { return g.Machine(rank) == g.Machine(g.rank) }

// quiet reports whether no live member can touch this one's buffers any more.
func (g *Group) quiet() bool {
	for rank, m := range g.members {
		if rank != g.rank && !m.revoked && !m.gone && g.near(rank) {
			return false
		}
	}
	return true
}

// A remoteError is the cause of a revocation, as it travels.
type remoteError struct {
	text       string
	peerFailed bool
	origin     int // the peer that it began on
}

func (e *remoteError) Error() string { return e.text }

func (e *remoteError) Is(target error) bool { return e.peerFailed && target == errs.ErrPeerFailed }
