package ipccache

// plan is how Acquire will meet a request. It is valid while c.driver is held.
type plan[K comparable, V any] struct {
	held    []*entry[K, V] // the request's open entries, each with a user for the plan
	missing []int          // the first index of each key to open
	victims []*entry[K, V] // what to close first
}

// reserve plans a request, holds its open entries and detaches the victims. A
// refusal leaves every entry as it was. The caller holds c.driver.
func (c *Cache[K, V]) reserve(items []Item[K]) (p plan[K, V], ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	need, ok := c.classify(&p, items)
	if !ok || !c.chooseVictims(&p, need) {
		c.stats.Refusals++
		return p, false
	}
	c.stats.Hits += int64(len(p.held))
	for _, e := range p.held {
		e.users++
	}
	c.detach(p.victims)
	return p, true
}

// classify sorts items into p.held and p.missing, and returns the room that the
// missing need. It fails if no eviction could help.
func (c *Cache[K, V]) classify(p *plan[K, V], items []Item[K]) (need Limits, ok bool) {
	c.request++
	missing := make(map[K]bool)
	for i, item := range items {
		switch e := c.entries[item.Key]; {
		case e == nil && !missing[item.Key]:
			// Comparing before adding keeps the sum from overflowing.
			if c.limits.Bytes <= 0 || item.Bytes > c.limits.Bytes-need.Bytes {
				return need, false
			}
			missing[item.Key] = true
			p.missing = append(p.missing, i)
			need.Entries++
			need.Bytes += item.Bytes
		case e != nil && e.doomed:
			return need, false
		case e != nil && e.request != c.request:
			e.request = c.request
			p.held = append(p.held, e)
		}
	}
	return need, true
}

// chooseVictims adds the oldest idle entries outside the current request to
// p.victims until need fits, and reports whether it does.
func (c *Cache[K, V]) chooseVictims(p *plan[K, V], need Limits) bool {
	room := Limits{c.limits.Entries - c.stats.Entries, c.limits.Bytes - c.stats.Bytes}
	for e := c.byAge.oldest; need.Entries > room.Entries || need.Bytes > room.Bytes; e = e.newer {
		if e == nil {
			return false
		}
		if e.idle() && e.request != c.request {
			p.victims = append(p.victims, e)
			room.Entries++
			room.Bytes += e.Bytes
		}
	}
	return true
}

// openMissing opens p.missing into p.held, up to the first failure. The caller
// holds c.driver, and has closed p.victims.
func (c *Cache[K, V]) openMissing(p *plan[K, V], items []Item[K], open func(i int) (V, error)) error {
	for _, i := range p.missing {
		value, err := open(i)
		c.mu.Lock()
		c.stats.Misses++
		if err == nil {
			e := &entry[K, V]{Item: items[i], value: value, users: 1}
			c.insert(e)
			p.held = append(p.held, e)
		}
		c.mu.Unlock()
		if err != nil {
			return err
		}
	}
	return nil
}
