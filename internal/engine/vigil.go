package engine

import (
	"context"
	"slices"

	"github.com/gorun-hpc/gorun/transport"
)

// A vigil is how a death becomes known on other machines, where most ranks have no
// connection that would break. The job's ranks form a ring, in which each keeps a
// connection to the next that is still there: its ward. A rank that learns of a death
// tells both its neighbours in the ring, and the ranks 2, 4, 8 and so on ahead.
//
// A Link cannot tell why a peer refuses a connection. So a ward keeps its watcher
// informed of its own ward. When a ward dies, and that next one turns out to be gone
// too, it is taken for dead, as are all the ranks of a machine that fails.
type vigil struct {
	ward    station
	beyond  station // what the ward last said of its own
	watcher int     // this rank itself, until another has said so
	dead    []int
}

// A station is a peer to watch.
type station struct {
	peer int
	wary bool // it would have been heard of, had it closed
}

// keepsVigil is false on one machine, whose ranks all see each other die.
func (e *Engine) keepsVigil() bool { return e.world.machines > 1 }

// beginVigil returns once this rank is watched, and its ward has answered. No rank can
// close before that, so a first ward that refuses has died. It takes the lock.
func (e *Engine) beginVigil(ctx context.Context) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.watchOver(station{(e.rank + 1) % e.size, true})
	return e.world.watch(ctx, nil, func() (transport.State, error) {
		if e.watcher != e.rank && !e.ward.wary || e.ward.peer == e.rank {
			return transport.Done, nil
		}
		return transport.Waiting, nil
	})
}

// watchOver makes a ward of the first peer from p onwards that has not left.
func (e *Engine) watchOver(p station) {
	for ; e.peers[p.peer].left; p = (station{(p.peer + 1) % e.size, e.peers[p.peer].died}) {
		if e.suspects(p) {
			e.mourn(p.peer)
		}
	}
	e.ward, e.beyond = p, station{peer: (p.peer + 1) % e.size}
	if p.peer == e.rank {
		return
	}
	e.post(p.peer, newFrame(frameWatching, noCarrier, 0), nil, nil)
	for _, peer := range e.dead {
		e.reportDeath(p.peer, peer)
	}
	e.reportWard()
}

// suspects reports whether a peer that has left is taken for dead, whatever its Link says.
func (e *Engine) suspects(p station) bool { return p.wary && !e.knows(p.peer) }

// knows reports whether a peer's Link can tell how it leaves.
func (e *Engine) knows(peer int) bool {
	return e.peers[peer].met || e.job.Machine(peer) == e.job.Machine(e.rank)
}

// replaceWard follows the leaving of a peer.
func (e *Engine) replaceWard(left int) {
	if e.keepsVigil() && left == e.ward.peer && !e.closing {
		e.watchOver(station{e.beyond.peer, e.beyond.wary || e.peers[left].died})
	}
}

func (e *Engine) reportWard() {
	if e.watcher != e.rank {
		e.post(e.watcher, newFrame(frameWard, noCarrier, uint32(e.ward.peer)).flagged(e.suspects(e.ward)), nil, nil)
	}
}

func (e *Engine) hearVigil(from int, f frame) {
	e.peers[from].met = true
	switch peer := int(f.serial()); {
	case f.kind() == frameWatching:
		e.watcher = from
		for _, peer := range e.dead {
			e.reportDeath(from, peer)
		}
		e.reportWard()
	case f.kind() == frameDied:
		e.mourn(peer)
	case from == e.ward.peer:
		e.beyond = station{peer, f.flag()}
		if e.ward.wary { // it may close from now on
			e.ward.wary = false
			e.reportWard()
		}
	}
}

// mourn revokes the groups of a peer that has died, and spreads the news. The peer's
// last frames may be yet to come.
func (e *Engine) mourn(peer int) {
	if p := &e.peers[peer]; p.left && !p.died && e.knows(peer) {
		return // whoever took it for dead knew less
	}
	if peer == e.rank || slices.Contains(e.dead, peer) {
		return
	}
	e.dead, e.peers[peer].died = append(e.dead, peer), true
	if e.keepsVigil() {
		e.reportDeath(e.ward.peer, peer)
		e.reportDeath(e.watcher, peer)
		for step := 2; step < e.size; step *= 2 {
			e.reportDeath((e.rank+step)%e.size, peer)
		}
	}
	for _, g := range e.groups {
		if rank, ok := g.rankOf(peer); ok {
			g.mourn(rank)
		}
	}
}

func (e *Engine) reportDeath(to, dead int) {
	if to != e.rank && !e.peers[to].died {
		e.post(to, newFrame(frameDied, noCarrier, uint32(dead)), nil, nil)
	}
}

func (g *Group) mourn(rank int) {
	if g.closed {
		return
	}
	if !g.members[rank].resigned {
		g.revoke(g.lost(rank))
	}
	g.passOn() // the dead are no heirs
}
