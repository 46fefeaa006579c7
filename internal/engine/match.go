package engine

import "github.com/gorun-hpc/gorun/internal/elem"

// A message goes to the oldest receive that it fits, and a receive takes the oldest
// message that fits it. Each side waits in a queue, which is searched from the front.
// Only a search that gets past maxScan items builds an index, so a queue that is
// short, or is matched in order, never has one.
const maxScan = 64

// A pattern is what a receive asks for. Either part may be a wildcard.
type pattern struct{ source, tag int }

// An envelope is what matching knows of a message.
type envelope struct {
	source, tag, size int
	elem              elem.Type
}

func (m envelope) fits(p pattern) bool {
	return (p.source == m.source || p.source == AnySource) && (p.tag == m.tag || p.tag == AnyTag && m.tag < privateTag)
}

// patterns returns, in all[:n], every pattern that m fits.
func (m envelope) patterns() (all [4]pattern, n int) {
	all = [...]pattern{{m.source, m.tag}, {AnySource, m.tag}, {m.source, AnyTag}, {AnySource, AnyTag}}
	if m.tag >= privateTag {
		return all, 2
	}
	return all, 4
}

func (m envelope) status() Status {
	return Status{Source: m.source, Tag: m.tag, Count: m.elem.Count(m.size), Bytes: m.size}
}

func (r *Request) pattern() pattern { return pattern{r.op.Rank, r.op.Tag} }

// requestQueue holds requests that wait for a message. Its index has each under its own pattern.
type requestQueue struct {
	list  queue[Request]
	index *index[Request]
}

func (q *requestQueue) add(r *Request) {
	if q.list.push(&r.node, r); q.index != nil {
		q.file(r)
	}
}

func (q *requestQueue) file(r *Request) { r.cards = q.index.file(r, r.pattern(), nil) }

func (q *requestQueue) remove(r *Request) {
	if q.list.remove(&r.node); q.index == nil {
		return
	}
	q.index.discard(r.cards)
	if r.cards = nil; q.index.oversized() {
		q.index = nil
		for r := range q.list.all() {
			r.cards = nil
		}
	}
}

// take removes and returns the oldest request that m fits, or nil.
func (q *requestQueue) take(m envelope) *Request {
	if q.index == nil {
		n := q.list.head
		for scanned := 0; n != nil && scanned < maxScan; n, scanned = n.next, scanned+1 {
			if r := n.item; m.fits(r.pattern()) {
				q.list.remove(n)
				return r
			}
		}
		if n == nil {
			return nil
		}
	}
	r := q.lookUp(m)
	if r != nil {
		q.remove(r)
	}
	return r
}

func (q *requestQueue) lookUp(m envelope) *Request {
	if q.index == nil {
		q.index = newIndex[Request]()
		for r := range q.list.all() {
			q.file(r)
		}
	}
	patterns, n := m.patterns()
	return q.index.oldest(patterns[:n]...)
}

// messageQueue holds messages that wait for a receive. Its index has each under every pattern that it fits.
type messageQueue struct {
	list  queue[message]
	index *index[message]
}

func (q *messageQueue) add(m *message) {
	if q.list.push(&m.node, m); q.index != nil {
		q.file(m)
	}
}

func (q *messageQueue) file(m *message) {
	patterns, n := m.patterns()
	for _, p := range patterns[:n] {
		m.cards = q.index.file(m, p, m.cards)
	}
}

func (q *messageQueue) remove(m *message) {
	if q.list.remove(&m.node); q.index == nil {
		return
	}
	q.index.discard(m.cards)
	if m.cards = nil; q.index.oversized() {
		q.index = nil
		for m := range q.list.all() {
			m.cards = nil
		}
	}
}

// find returns the oldest message that fits p, or nil.
func (q *messageQueue) find(p pattern) *message {
	if q.index == nil {
		n := q.list.head
		for scanned := 0; n != nil && scanned < maxScan; n, scanned = n.next, scanned+1 {
			if n.item.fits(p) {
				return n.item
			}
		}
		if n == nil {
			return nil
		}
	}
	return q.lookUp(p)
}

func (q *messageQueue) lookUp(p pattern) *message {
	if q.index == nil {
		q.index = newIndex[message]()
		for m := range q.list.all() {
			q.file(m)
		}
	}
	return q.index.oldest(p)
}
