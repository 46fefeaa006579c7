package engine

import "time"

// A member that closes a group tells only those that it has exchanged frames with, and
// a Link may report only the leaving of peers that it has dialled. So a rank that waits
// for a stranger sends it an inquiry. That makes the Link dial; a member that has closed
// the group says so; and any other will when it does.

// inquireAfter is how long a stranger is waited for before it is asked. Most speak sooner.
const inquireAfter = 20 * time.Millisecond

// interest says whether this rank would learn of a member's going.
type interest uint8

const (
	stranger interest = iota
	expected          // it is asked soon, unless it speaks first
	asked
	known // it has spoken
)

// An inquiry waits for its time.
type inquiry struct {
	group *Group
	rank  int
	due   time.Time
}

// expect notes that something waits for a member, or for AnySource.
func (g *Group) expect(rank int) {
	if rank == AnySource {
		rank = g.moveLookout()
	}
	if g.members[rank].interest == stranger {
		g.planInquiry(rank)
	}
}

// moveLookout returns the member that stands for AnySource: while that one is there,
// the group is not deserted. Once all others are gone, it is this rank.
func (g *Group) moveLookout() int {
	if g.members[g.lookout].gone {
		for g.members[g.lookout].gone {
			g.lookout = (g.lookout + 1) % g.Size()
		}
		g.inquire(g.lookout) // at once, since many may have gone
	}
	return g.lookout
}

func (g *Group) planInquiry(rank int) {
	e := g.engine
	g.members[rank].interest = expected
	if e.inquiries = append(e.inquiries, inquiry{g, rank, time.Now().Add(inquireAfter)}); len(e.inquiries) == 1 {
		e.inquiryTimer.Reset(inquireAfter)
	}
}

// makeInquiries sends those that are due.
func (e *Engine) makeInquiries() {
	for now := time.Now(); len(e.inquiries) > 0; e.inquiries = e.inquiries[1:] {
		next := &e.inquiries[0]
		if next.due.After(now) {
			e.inquiryTimer.Reset(max(next.due.Sub(now), inquireAfter/4))
			return
		}
		next.group.inquire(next.rank)
		next.group = nil
	}
	e.inquiries = nil
}

func (g *Group) inquire(rank int) {
	if m := &g.members[rank]; m.interest < asked && !m.gone && !g.closed {
		m.interest = asked
		g.tell(rank, newFrame(frameInquiry, noCarrier, 0), nil)
	}
}

// meet notes that a frame about g has come from a member.
func (g *Group) meet(rank int) {
	m := &g.members[rank]
	m.interest, m.acquainted, g.engine.peers[m.peer].met = known, true, true
}
