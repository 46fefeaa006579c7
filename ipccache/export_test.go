package ipccache

// Users returns how many uses of key, which is open, have not been released.
func (c *Cache[K, V]) Users(key K) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.entries[key].users
}
