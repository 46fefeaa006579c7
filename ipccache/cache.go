// Package ipccache keeps mappings of other processes' memory open for reuse,
// within strict bounds.
//
// Opening a CUDA IPC handle is slow, so it pays to keep the mapping. But an open
// mapping keeps its owner's memory allocated, so a cache without a bound is a
// leak. A [Cache] bounds both the number and the size of what is open, at every
// instant, and never closes a mapping that is in use. It knows nothing of CUDA:
// the caller passes in how to open and close.
package ipccache

import "sync"

// Limits bounds what a Cache holds open. If either is zero, it opens nothing.
type Limits struct {
	Entries int
	Bytes   int64
}

// Item names a mapping and what it costs while open. A key's cost is the one it
// was opened with.
type Item[K comparable] struct {
	Key   K
	Bytes int64
}

// Stats is a snapshot of a Cache's counters.
type Stats struct {
	Entries     int   // mappings open now
	Bytes       int64 // their cost
	PeakEntries int
	PeakBytes   int64

	Hits      int64 // keys found open by requests that were not refused
	Misses    int64 // calls of open
	Evictions int64 // mappings closed to make room
	Drops     int64 // mappings closed by Drop and DropIdle
	Refusals  int64 // requests that got ErrNoRoom
}

// Cache is a bounded set of open mappings of type V, which evicts the least
// recently released. It is safe for concurrent use and starts no goroutines.
//
// Its open and close callbacks run one at a time, on the goroutine whose call
// needs them. They may call TryAcquire, Release and Stats, but no other method.
type Cache[K comparable, V any] struct {
	limits Limits
	close  func(K, V)

	// driver is held from the decision to open or close mappings until that is
	// done. Its holder therefore sees exactly what is open in entries, and keeps
	// any room that it makes. It is taken before mu.
	driver sync.Mutex

	// mu guards the rest, and is never held during an open or a close.
	mu       sync.Mutex
	released sync.Cond // a doomed entry has lost its last user
	entries  map[K]*entry[K, V]
	byAge    list[K, V]
	request  uint64 // numbers the requests, for entry.request
	stats    Stats
}

type entry[K comparable, V any] struct {
	Item[K]
	value   V
	users   int
	doomed  bool   // Drop wants it, so it takes no new users
	request uint64 // the last request that named it; finds repeats without a set

	older, newer *entry[K, V]
}

func (e *entry[K, V]) idle() bool { return e.users == 0 }

// New returns an empty Cache that calls close exactly once for each mapping
// that leaves it. To close them all, call [Cache.Drop].
func New[K comparable, V any](limits Limits, close func(K, V)) *Cache[K, V] {
	c := &Cache[K, V]{limits: limits, close: close, entries: make(map[K]*entry[K, V])}
	c.released.L = &c.mu
	return c
}

// Stats returns the counters. It never waits for an open or a close.
func (c *Cache[K, V]) Stats() Stats {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.stats
}

// insert records a mapping that has just been opened. The caller holds both locks.
func (c *Cache[K, V]) insert(e *entry[K, V]) {
	c.entries[e.Key] = e
	c.byAge.pushNewest(e)
	c.stats.Entries++
	c.stats.Bytes += e.Bytes
	c.stats.PeakEntries = max(c.stats.PeakEntries, c.stats.Entries)
	c.stats.PeakBytes = max(c.stats.PeakBytes, c.stats.Bytes)
}

// detach hides idle entries from new users. The caller holds both locks, and
// passes the entries to closeDetached before it lets go of c.driver.
func (c *Cache[K, V]) detach(idle []*entry[K, V]) {
	for _, e := range idle {
		delete(c.entries, e.Key)
		c.byAge.remove(e)
	}
}

// closeDetached closes entries and adds them to counter, a field of c.stats.
// The caller holds c.driver only.
func (c *Cache[K, V]) closeDetached(detached []*entry[K, V], counter *int64) {
	for _, e := range detached {
		c.close(e.Key, e.value)
		c.mu.Lock()
		c.stats.Entries--
		c.stats.Bytes -= e.Bytes
		*counter++
		c.mu.Unlock()
	}
}
