package engine

// An index finds the oldest item of a long queue that is filed under a pattern.
// It is an aid that can be dropped and built again at any time.
type index[T any] struct {
	lists  map[pattern]queue[card[T]] // none is empty
	filed  uint64                     // how many cards there have been
	cards  int
	peak   int // of cards
	spares spares[card[T]]
}

// A card files an item under one pattern.
type card[T any] struct {
	node[card[T]]
	subject *T
	pattern pattern
	order   uint64
	sibling *card[T] // another of the same item
}

func newIndex[T any]() *index[T] { return &index[T]{lists: make(map[pattern]queue[card[T]])} }

// file adds a card to those of subject, and returns them all.
func (x *index[T]) file(subject *T, p pattern, cards *card[T]) *card[T] {
	x.filed++
	x.cards++
	x.peak = max(x.peak, x.cards)
	c := x.spares.get()
	*c = card[T]{subject: subject, pattern: p, order: x.filed, sibling: cards}
	list := x.lists[p]
	list.push(&c.node, c)
	x.lists[p] = list
	return c
}

func (x *index[T]) discard(cards *card[T]) {
	for cards != nil {
		c, list := cards, x.lists[cards.pattern]
		if list.remove(&c.node); list.empty() {
			delete(x.lists, c.pattern)
		} else {
			x.lists[c.pattern] = list
		}
		x.cards--
		cards, *c = c.sibling, card[T]{}
		x.spares.put(c)
	}
}

// oldest returns the first item that was filed under any of patterns, or nil.
func (x *index[T]) oldest(patterns ...pattern) *T {
	var best *card[T]
	for _, p := range patterns {
		list := x.lists[p]
		if c := list.first(); c != nil && (best == nil || c.order < best.order) {
			best = c
		}
	}
	if best == nil {
		return nil
	}
	return best.subject
}

// oversized reports whether x should be dropped, since a map never shrinks. The
// removals that led here pay for building it again.
func (x *index[T]) oversized() bool { return x.cards < x.peak/4 }
