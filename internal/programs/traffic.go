package programs

import (
	"slices"

	"github.com/gorun-hpc/gorun/collective"
)

// addExchange draws the sends of an exchange, then its receives, and then which of them block.
func (s *script) addExchange(h holding) {
	x := &exchange{values: values{element: oneOf(s.Rand, elements...), seed: s.Uint64()}, rounds: oneOf(s.Rand, 1, 1, 1, 2, 3)}
	x.landing = s.landing(h.group, false)
	palette := s.palette(false)
	if s.traits.GPU {
		onHost := palette.memories
		if palette = s.palette(true); s.chance(3) {
			palette.memories = append(palette.memories, onHost...)
		}
	}
	// Few ranks and few tags make for messages that could overtake each other.
	messages, ranks := 1+s.IntN(12), s.Perm(h.size)[:1+s.IntN(h.size)]
	if s.target != nil {
		messages, x.rounds = 1, 1
	} else if s.chance(25) {
		messages, x.rounds, ranks = burst+s.IntN(burst), 1, ranks[:min(2, len(ranks))]
	}
	tags := times(1+s.IntN(3+messages/2), func(int) int { return s.newTag(h.group) })
	x.ends = make([][]*end, h.size)
	for range messages {
		e := &end{verb: oneOf(s.Rand, startingSends...), rank: oneOf(s.Rand, ranks...), peer: oneOf(s.Rand, ranks...), tag: oneOf(s.Rand, tags...)}
		if messages >= burst {
			e.peer = ranks[0]
		} else if e.peer == e.rank {
			e.peer = s.IntN(h.size)
		}
		e.element, e.count = x.element, s.count(x.element, 1, x.rounds*max(4, messages))
		x.sends, x.ends[e.rank] = append(x.sends, e), append(x.ends[e.rank], e)
	}
	open := false
	for rank, sends := range x.ends {
		recvs := s.receives(x, rank, h.allTags)
		open = open || slices.ContainsFunc(recvs, func(r *end) bool { return r.peer == collective.AnySource && r.tag == collective.AnyTag })
		if s.chance(8) {
			null := &end{verb: oneOf(s.Rand, isend, irecv, sendInit, recvInit), rank: rank, peer: collective.ProcNull, element: x.element, count: 1}
			sends = append(sends, null)
		}
		x.ends[rank] = s.interleave(sends, recvs)
		for _, e := range x.ends[rank] {
			e.place = s.place(palette, e.count)
		}
	}
	s.block(x)
	s.add(h.group, x)
	if open {
		// Nobody may send a later message until the receives that take anything have theirs.
		fence := s.callOf(barrier, h.size, false, 0)
		for rank := range fence.choices {
			fence.choices[rank].blocking = true
		}
		s.add(h.group, s.landing(h.group, false))
		s.add(h.group, fence)
	}
}

// receives draws those of a rank. They take all its messages, in whatever order those arrive.
func (g *generator) receives(x *exchange, rank int, anyTag bool) (recvs []*end) {
	left := slices.DeleteFunc(slices.Clone(x.sends), func(s *end) bool { return s.peer != rank })
	rarity := 4 + len(left)/16 // of wildcards, since one may take all that is left
	for len(left) > 0 {
		aim := oneOf(g.Rand, left...)
		source, tag := aim.rank, aim.tag
		if x.rounds == 1 && g.chance(rarity) {
			source = collective.AnySource
		}
		if anyTag && g.chance(rarity) {
			tag = collective.AnyTag
		}
		// If senders race for a receive, there is one like it for each of their messages.
		taken := slices.DeleteFunc(slices.Clone(left), func(s *end) bool { return !s.fits(rank, source, tag) })
		if !slices.ContainsFunc(taken, func(s *end) bool { return s.rank != aim.rank }) {
			taken = taken[:1]
		}
		most := slices.MaxFunc(taken, func(a, b *end) int { return a.count - b.count }).count
		for range taken {
			r := &end{verb: oneOf(g.Rand, startingRecvs...), rank: rank, peer: source, tag: tag, element: x.element, count: most, needs: taken}
			g.resize(r)
			for _, s := range taken {
				s.needs = append(s.needs, r)
			}
			recvs = append(recvs, r)
		}
		left = slices.DeleteFunc(left, func(s *end) bool { return slices.Contains(taken, s) })
	}
	return recvs
}

// resize may change a receive that fits its message exactly.
func (g *generator) resize(r *end) {
	switch n, other := g.IntN(16), oneOf(g.Rand, elements...); {
	case n < 4:
		r.count += 1 + g.IntN(40)
	case n < 5:
		r.element, r.count = byteElement, r.count*r.size+g.IntN(3)
	case n < 6 && r.count > 0:
		r.count, r.fails = oneOf(g.Rand, r.count-1, g.IntN(r.count)), true
	case n < 7 && other.differsFrom(r.element) && !slices.ContainsFunc(r.needs, func(s *end) bool { return s.count == 0 }):
		r.element, r.count, r.fails = other, r.count*r.size/other.size+1, true
	}
}

func (g *generator) interleave(a, b []*end) (merged []*end) {
	for len(a)+len(b) > 0 {
		if g.IntN(len(a)+len(b)) >= len(a) {
			a, b = b, a
		}
		merged, a = append(merged, a[0]), a[1:]
	}
	return merged
}

// block makes some ends blocking, where that cannot deadlock.
func (g *generator) block(x *exchange) {
	if len(x.sends) >= burst {
		return // so that the queues grow
	}
	share := g.IntN(4)
	for _, rank := range g.Perm(len(x.ends)) {
		ends := x.ends[rank]
		for i, e := range ends {
			if e.blocks() || g.IntN(3) >= share {
				continue
			}
			before, next := e.verb, ends[min(i+1, len(ends)-1)]
			nextBefore := next.verb
			switch {
			case e.peer == collective.ProcNull && !e.sends():
				e.verb = recv
			case !e.sends():
				e.verb = oneOf(g.Rand, blockingRecvs...)
			case !next.sends() && !next.fails && g.chance(2): // after a failure, Sendrecv waits only so long
				e.verb, next.verb = sendrecv, recvHalf
			default:
				e.verb = oneOf(g.Rand, send, ssend)
			}
			if x.deadlocks() {
				next.verb, e.verb = nextBefore, before
			}
		}
	}
}

// deadlocks plays x through, with no message buffered.
func (x *exchange) deadlocks() bool {
	started, left := map[*end]bool{}, slices.Clone(x.ends)
	waits := func(e *end) bool {
		return e.blocks() && slices.ContainsFunc(e.needs, func(other *end) bool { return !started[other] })
	}
	for before := -1; before < len(started); {
		before = len(started)
		for rank, ends := range left {
			for len(ends) > 0 {
				now := ends[:1]
				if now[0].verb == sendrecv {
					now = ends[:2]
				}
				for _, e := range now {
					started[e] = true
				}
				if slices.ContainsFunc(now, waits) {
					break
				}
				ends = ends[len(now):]
			}
			left[rank] = ends
		}
	}
	return len(slices.Concat(left...)) > 0
}
