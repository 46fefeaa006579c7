package ipccache

import (
	"errors"
	"fmt"
)

// ErrNoRoom reports that a request does not fit beside the mappings in use, or
// names one that [Cache.Drop] is waiting to close.
var ErrNoRoom = errors.New("ipccache: no room")

// Acquire stores the mapping of items[i] in values[i], and keeps each open until
// it is released. It calls open(i) for a key that is not open yet; a key that
// items repeats is opened and charged once.
//
// Acquire gets every item or none. To make room it closes idle mappings that
// items does not name, least recently released first, before it opens any. If
// that would not be enough it closes nothing and returns [ErrNoRoom]: it may wait
// for another goroutine's open or close, but never for a Release. If open fails,
// Acquire returns its error, and the mappings opened so far stay cached, idle.
func (c *Cache[K, V]) Acquire(items []Item[K], values []V, open func(i int) (V, error)) error {
	if c.TryAcquire(items, values) {
		return nil
	}
	for _, item := range items {
		if item.Bytes < 0 {
			return fmt.Errorf("ipccache: item %v has a negative size, %d", item.Key, item.Bytes)
		}
	}
	c.driver.Lock()
	defer c.driver.Unlock()

	p, ok := c.reserve(items)
	if !ok {
		return ErrNoRoom
	}
	c.closeDetached(p.victims, &c.stats.Evictions)
	err := c.openMissing(&p, items, open)

	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		c.use(items, values)
	}
	for _, e := range p.held {
		e.users-- // no Drop waits for e: it would have needed c.driver to doom it
	}
	return err
}

// TryAcquire is Acquire for items that are all open already. If one is not, it
// changes nothing and returns false. It never allocates, opens, closes, or waits
// for a goroutine that does.
func (c *Cache[K, V]) TryAcquire(items []Item[K], values []V) bool {
	if len(values) < len(items) {
		panic(fmt.Sprintf("ipccache: %d values for %d items", len(values), len(items)))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.request++
	var hits int64
	for _, item := range items {
		e := c.entries[item.Key]
		if e == nil || e.doomed {
			return false
		}
		if e.request != c.request {
			e.request = c.request
			hits++
		}
	}
	c.stats.Hits += hits
	c.use(items, values)
	return true
}

// Release ends one use of each of items, which mirror those acquired, repeats
// included. It panics if one is not in use. Like TryAcquire it never allocates,
// closes, or waits for an open or a close.
func (c *Cache[K, V]) Release(items []Item[K]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, item := range items {
		e := c.entries[item.Key]
		if e == nil || e.idle() {
			panic(fmt.Sprintf("ipccache: Release of %v, which is not in use", item.Key))
		}
		e.users--
		c.byAge.remove(e)
		c.byAge.pushNewest(e)
		if e.doomed && e.idle() {
			c.released.Broadcast()
		}
	}
}

// use hands out items, which are all open. The caller holds c.mu.
func (c *Cache[K, V]) use(items []Item[K], values []V) {
	for i, item := range items {
		e := c.entries[item.Key]
		e.users++
		values[i] = e.value
	}
}
