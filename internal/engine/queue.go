package engine

import "iter"

// A queue is a doubly linked list whose nodes lie inside its items, so that
// joining it allocates nothing.
type queue[T any] struct{ head, tail *node[T] }

type node[T any] struct {
	prev, next *node[T]
	item       *T // nil outside a queue
}

func (n *node[T]) queued() bool { return n.item != nil }

func (q *queue[T]) empty() bool { return q.head == nil }

func (q *queue[T]) first() *T {
	if q.head == nil {
		return nil
	}
	return q.head.item
}

// push appends item, which holds n.
func (q *queue[T]) push(n *node[T], item *T) {
	n.item, n.prev = item, q.tail
	if q.tail != nil {
		q.tail.next = n
	} else {
		q.head = n
	}
	q.tail = n
}

func (q *queue[T]) remove(n *node[T]) {
	if n.prev != nil {
		n.prev.next = n.next
	} else {
		q.head = n.next
	}
	if n.next != nil {
		n.next.prev = n.prev
	} else {
		q.tail = n.prev
	}
	*n = node[T]{}
}

// all yields the items in order. The loop may remove the one it is at.
func (q *queue[T]) all() iter.Seq[*T] {
	return func(yield func(*T) bool) {
		for n := q.head; n != nil; {
			item := n.item
			n = n.next
			if !yield(item) {
				return
			}
		}
	}
}

// spares keeps a few used values, so that steady traffic allocates nothing.
type spares[T any] []*T

const maxSpares = 64

func (s *spares[T]) get() *T {
	last := len(*s) - 1
	if last < 0 {
		return new(T)
	}
	v := (*s)[last]
	(*s)[last] = nil
	*s = (*s)[:last]
	return v
}

func (s *spares[T]) put(v *T) {
	if len(*s) < maxSpares {
		*s = append(*s, v)
	}
}
