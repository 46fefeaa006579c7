package engine

import (
	"fmt"
	"iter"
	"time"

	"github.com/gorun-hpc/gorun/internal/errs"
)

// Group is the state behind one communicator: its members, its matching queues,
// its collectives, and whether it still works. split.go makes and ends groups.
//
// In this package a rank counts within a group, and a peer within the job.
type Group struct {
	engine   *Engine
	id       groupID
	berth    berth // this machine's, once the group is formed
	rank     int
	members  []member    // nil until the group is formed
	ranks    map[int]int // by peer; nil where ranks and peers are the same
	levels   *hierarchy  // made on first need
	machines int
	early    []word    // what came before it was formed
	gone     []int     // the members that are known to have closed it or left the job
	deserted time.Time // when the last of the others did
	lookout  int       // see moveLookout

	posted     requestQueue // receives and claims
	probes     requestQueue
	unexpected messageQueue
	open       int // requests that are not done

	runs       queue[run] // collectives in the order of their calls; the first is running
	collecting node[Group]
	exchanges  int  // how many have been started
	exposed    bool // peers may reach the buffers of the running one
	scheduled  bool // its barriers are known to come to the scheduler
	compared   bool // a step of the running one has found all signatures the same

	err       error        // what every operation now fails with
	revokedBy error        // the cause, once revoked
	announced *remoteError // what the other members are told of that
	closed    bool         // this member says no more about it
}

// A groupID is one rank's number for a group, which frames to that rank carry.
// Each rank picks its own, so making a group needs no agreement on one. Frames may
// come long after Close, so an id comes round again only after four billion others.
type groupID uint32

type member struct {
	peer int
	id   groupID

	interest        interest
	acquainted      bool // a frame has gone to it or come from it, so it is told of Close
	revoked, warned bool // a frameRevoke has come from it, and gone to it
	gone            bool
	resigned        bool // it has closed the group, and so its death does not matter
}

// Rank returns this rank's number in g.
func (g *Group) Rank() int { return g.rank }

// Size returns the number of ranks in g.
func (g *Group) Size() int { return len(g.members) }

// Machine returns the job's number for the machine that a rank of g is on.
func (g *Group) Machine(rank int) int { return g.engine.job.Machine(g.members[rank].peer) }

// rankOf reports false if peer is not a member.
func (g *Group) rankOf(peer int) (rank int, ok bool) {
	if g.ranks == nil {
		return peer, peer < len(g.members)
	}
	rank, ok = g.ranks[peer]
	return rank, ok
}

// name is how errors speak of a member. The launcher knows it as a peer only.
func (g *Group) name(rank int) string {
	if peer := g.members[rank].peer; peer != rank {
		return fmt.Sprintf("rank %d (%d in the job)", rank, peer)
	}
	return fmt.Sprintf("rank %d", rank)
}

// Usable returns the error that any operation on g would fail with, if any.
func (g *Group) Usable() error {
	g.engine.mu.Lock()
	defer g.engine.mu.Unlock()
	return g.err
}

// waiting yields the requests that wait for a message. The loop may cancel the one it is at.
func (g *Group) waiting() iter.Seq[*Request] {
	return func(yield func(*Request) bool) {
		for _, q := range [...]*requestQueue{&g.posted, &g.probes} {
			for r := range q.list.all() {
				if !yield(r) {
					return
				}
			}
		}
	}
}

// fail cancels what is pending and refuses what comes later.
func (g *Group) fail(err error) {
	e := g.engine
	g.err = err
	if g.open == 0 {
		return
	}
	for r := range g.waiting() {
		r.cancel(err)
	}
	for _, to := range e.backlog {
		g.cancelUnsent(to, func() error { return err })
	}
	for _, t := range e.transfers {
		if t.group == g {
			t.withdraw(err)
		}
	}
}

func (g *Group) cancelUnsent(peer int, cause func() error) {
	for o := range g.engine.peers[peer].outbox.all() {
		if o.request != nil && o.request.group == g {
			o.request.cancel(cause())
		}
	}
}

// part fails what needs a member that is gone. Its last frame has been heard.
func (g *Group) part(rank int) {
	e, m := g.engine, &g.members[rank]
	if m.gone {
		return
	}
	m.gone, g.gone = true, append(g.gone, rank)
	g.cancelUnsent(m.peer, func() error { return g.lost(rank) })
	for _, t := range e.transfers {
		if t.group == g && t.rank == rank {
			t.peerGone()
		}
	}
	anySource := false
	for r := range g.waiting() {
		if anySource = anySource || r.op.Rank == AnySource; r.op.Rank == rank {
			r.cancel(g.lost(rank))
		}
	}
	if anySource {
		g.expect(AnySource)
	}
	g.passOn()
	if len(g.gone) == g.Size()-1 {
		g.desert()
	}
}

// lost returns the error for an operation that needed a member that is gone.
func (g *Group) lost(rank int) error {
	e, m := g.engine, &g.members[rank]
	e.blame(m.peer)
	if why := e.peers[m.peer].why; why != nil && !m.resigned {
		return fmt.Errorf("%w: %s is lost: %s", errs.ErrPeerFailed, g.name(rank), why.Error())
	}
	if e.peers[m.peer].died && !m.resigned {
		return fmt.Errorf("%w: %s ended without closing its communicator", errs.ErrPeerFailed, g.name(rank))
	}
	return fmt.Errorf("%w: %s has closed its communicator", errs.ErrPeerFailed, g.name(rank))
}
