package ipccache

import "slices"

// Drop closes every mapping whose key matches, waiting for those in use to be
// released. When it returns they are closed, including any that another
// goroutine was opening or evicting when it was called. It returns how many it
// closed itself.
//
// Meanwhile, requests for those keys are refused, so that new users cannot put
// the close off for ever; other keys are served as usual. match runs with the
// Cache locked: it must be quick, and must not call the Cache.
func (c *Cache[K, V]) Drop(match func(K) bool) int {
	return c.drop(func() []*entry[K, V] { return c.matching(match) })
}

// DropKey is Drop for one key, in constant time.
func (c *Cache[K, V]) DropKey(key K) int {
	return c.drop(func() []*entry[K, V] {
		if e := c.entries[key]; e != nil {
			return []*entry[K, V]{e}
		}
		return nil
	})
}

func (c *Cache[K, V]) drop(find func() []*entry[K, V]) (closed int) {
	for doomed := c.doom(find); len(doomed) > 0; {
		c.awaitAnyIdle(doomed)
		var n int
		doomed, n = c.closeDoomed(doomed)
		closed += n
	}
	return closed
}

// DropIdle closes the mappings that match and are not in use, and returns how
// many. match runs as it does for Drop.
func (c *Cache[K, V]) DropIdle(match func(K) bool) int {
	c.driver.Lock()
	defer c.driver.Unlock()
	c.mu.Lock()
	idle := slices.DeleteFunc(c.matching(match), func(e *entry[K, V]) bool { return !e.idle() })
	c.detach(idle)
	c.mu.Unlock()
	c.closeDetached(idle, &c.stats.Drops)
	return len(idle)
}

// doom bars new users from the entries that find returns, and returns those.
func (c *Cache[K, V]) doom(find func() []*entry[K, V]) []*entry[K, V] {
	c.driver.Lock() // waits out the opens and closes under way
	defer c.driver.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	doomed := find()
	for _, e := range doomed {
		e.doomed = true
	}
	return doomed
}

func (c *Cache[K, V]) awaitAnyIdle(doomed []*entry[K, V]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for !slices.ContainsFunc(doomed, (*entry[K, V]).idle) {
		c.released.Wait()
	}
}

// closeDoomed closes the idle entries of doomed, and returns the others.
func (c *Cache[K, V]) closeDoomed(doomed []*entry[K, V]) (inUse []*entry[K, V], closed int) {
	c.driver.Lock()
	defer c.driver.Unlock()
	var idle []*entry[K, V]
	c.mu.Lock()
	for _, e := range doomed {
		switch {
		case !e.idle():
			inUse = append(inUse, e)
		case c.entries[e.Key] == e: // else another call has closed it since
			idle = append(idle, e)
		}
	}
	c.detach(idle)
	c.mu.Unlock()
	c.closeDetached(idle, &c.stats.Drops)
	return inUse, len(idle)
}

// matching returns the entries whose keys match, oldest first. The caller holds c.mu.
func (c *Cache[K, V]) matching(match func(K) bool) []*entry[K, V] {
	var found []*entry[K, V]
	for e := c.byAge.oldest; e != nil; e = e.newer {
		if match(e.Key) {
			found = append(found, e)
		}
	}
	return found
}
