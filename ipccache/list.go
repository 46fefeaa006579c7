package ipccache

// list orders entries by their last release. Unlike container/list it is typed,
// and its links are in the entries.
type list[K comparable, V any] struct {
	oldest, newest *entry[K, V]
}

func (l *list[K, V]) pushNewest(e *entry[K, V]) {
	e.older, e.newer = l.newest, nil
	if l.newest == nil {
		l.oldest = e
	} else {
		l.newest.newer = e
	}
	l.newest = e
}

func (l *list[K, V]) remove(e *entry[K, V]) {
	if e.older == nil {
		l.oldest = e.newer
	} else {
		e.older.newer = e.newer
	}
	if e.newer == nil {
		l.newest = e.older
	} else {
		e.newer.older = e.older
	}
	e.older, e.newer = nil, nil
}
