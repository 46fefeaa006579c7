package engine

import (
	"slices"

	"github.com/gorun-hpc/gorun/transport"
)

// A hierarchy is how a group lies on its machines, which it numbers in the order of
// their first members. Those members are the leaders.
type hierarchy struct {
	seats      []seat // by rank
	widest     int    // the most members on one machine
	contiguous bool   // each machine has a run of ranks

	local, leaders team
}

type seat struct{ machine, slot int }

// hierarchy returns nil unless g spans machines and some of its members share one.
func (g *Group) hierarchy() *hierarchy {
	if g.levels != nil || g.machines == 1 || g.machines == g.Size() {
		return g.levels
	}
	h := &hierarchy{seats: make([]seat, g.Size()), contiguous: true}
	next, leaders, local := map[int]seat{}, []int(nil), []int(nil)
	for rank := range h.seats {
		s, known := next[g.Machine(rank)]
		if !known {
			s.machine, leaders = len(leaders), append(leaders, rank)
		}
		if g.Machine(rank) == g.Machine(g.rank) {
			local = append(local, rank)
		}
		h.seats[rank], next[g.Machine(rank)] = s, seat{s.machine, s.slot + 1}
		h.widest, h.contiguous = max(h.widest, s.slot+1), h.contiguous && s.machine == len(leaders)-1
	}
	me := h.seats[g.rank]
	h.local = team{members: (*members)(g), ranks: local, rank: me.slot, machines: 1}
	h.leaders = team{members: (*members)(g), ranks: leaders, rank: me.machine, machines: len(leaders)}
	g.levels = h
	return h
}

// ledBy returns the leaders, with root standing in for that of its machine.
func (h *hierarchy) ledBy(root int) *team {
	if h.seats[root].slot == 0 {
		return &h.leaders
	}
	t := h.leaders
	t.ranks = slices.Clone(t.ranks)
	t.ranks[h.seats[root].machine] = root
	return &t
}

// A team is some of a group's members, as the transport.Group of a step in one of the
// group's collectives. It has no messages and no failures of its own.
type team struct {
	*members
	ranks    []int // in the group
	rank     int
	machines int
}

func (t *team) Rank() int { return t.rank }

func (t *team) Size() int { return len(t.ranks) }

func (t *team) Peer(rank int) int { return t.members.Peer(t.ranks[rank]) }

func (t *team) Machines() int { return t.machines }

func (t *team) Nest(c transport.Call) transport.Task {
	c.Group = t
	return &run{group: (*Group)(t.members), call: c}
}

func (t *team) Gone() (gone []int) {
	for _, rank := range t.members.Gone() {
		if i := slices.Index(t.ranks, rank); i >= 0 {
			gone = append(gone, i)
		}
	}
	return gone
}

func (t *team) Lost(rank int) error { return t.members.Lost(t.ranks[rank]) }

// leads reports whether this rank is in a team of leaders.
func (t *team) leads() bool { return t.ranks[t.rank] == t.members.rank }

// groupOf returns the group behind a transport.Group of this engine, and the ranks there
// of its members: nil if they are all.
func groupOf(g transport.Group) (_ *Group, ranks []int) {
	switch g := g.(type) {
	case *members:
		return (*Group)(g), nil
	case *team:
		return (*Group)(g.members), g.ranks
	default:
		return nil, nil
	}
}

// faces returns the transport.Groups that a Keeper may have seen of g. None is given the leaders.
func (g *Group) faces() []transport.Group {
	return slices.Compact([]transport.Group{(*members)(g), g.localFace()})
}

// localFace returns g, or this machine's team if it has teams.
func (g *Group) localFace() transport.Group {
	if h := g.hierarchy(); h != nil {
		return &h.local
	}
	return (*members)(g)
}
