package ipccache_test

import (
	"slices"

	"github.com/gorun-hpc/gorun/ipccache"
)

type item = ipccache.Item[int]

// model is the documented behaviour for one goroutine, written the slow and
// obvious way.
type model struct {
	limits ipccache.Limits
	open   []item      // least recently released first
	users  map[int]int // by key
	stats  ipccache.Stats
	calls  []call // the callbacks due so far
}

// call is one call of open or close.
type call struct {
	verb string
	key  int
}

func (m *model) fits(items []item) bool {
	return len(items) == 0 || len(items) <= m.limits.Entries && m.limits.Bytes > 0 && totalBytes(items) <= m.limits.Bytes
}

func totalBytes(items []item) (sum int64) {
	for _, it := range items {
		sum += it.Bytes
	}
	return sum
}

// union returns the distinct items, in order of first appearance.
func union(lists ...[]item) (distinct []item) {
	for _, it := range slices.Concat(lists...) {
		if !slices.Contains(distinct, it) {
			distinct = append(distinct, it)
		}
	}
	return distinct
}

func filter(items []item, keep func(item) bool) []item {
	return slices.DeleteFunc(slices.Clone(items), func(it item) bool { return !keep(it) })
}

func (m *model) inUse(it item) bool  { return m.users[it.Key] > 0 }
func (m *model) isOpen(it item) bool { return slices.Contains(m.open, it) }

func (m *model) acquire(items []item, failingKey int) error {
	if !m.fits(union(filter(m.open, m.inUse), items)) {
		m.stats.Refusals++
		return ipccache.ErrNoRoom
	}
	m.stats.Hits += int64(len(filter(union(items), m.isOpen)))
	for _, it := range slices.Clone(m.open) {
		if !m.fits(union(m.open, items)) && !m.inUse(it) && !slices.Contains(items, it) {
			m.close(it)
			m.stats.Evictions++
		}
	}
	for _, it := range items {
		if m.isOpen(it) {
			continue
		}
		m.stats.Misses++
		m.calls = append(m.calls, call{"open", it.Key})
		if it.Key == failingKey {
			return errOpen
		}
		m.setOpen(append(m.open, it))
	}
	for _, it := range items {
		m.users[it.Key]++
	}
	return nil
}

func (m *model) tryAcquire(items []item) bool {
	return len(filter(items, m.isOpen)) == len(items) && m.acquire(items, noKey) == nil
}

func (m *model) release(items []item) {
	for _, it := range items {
		m.users[it.Key]--
		m.setOpen(append(m.openExcept(it), it))
	}
}

func (m *model) dropIdle(match func(int) bool) int {
	idle := filter(m.open, func(it item) bool { return match(it.Key) && !m.inUse(it) })
	for _, it := range idle {
		m.close(it)
		m.stats.Drops++
	}
	return len(idle)
}

func (m *model) close(it item) {
	m.calls = append(m.calls, call{"close", it.Key})
	m.setOpen(m.openExcept(it))
}

func (m *model) openExcept(it item) []item {
	return filter(m.open, func(other item) bool { return other != it })
}

func (m *model) setOpen(open []item) {
	m.open = open
	m.stats.Entries, m.stats.Bytes = len(open), totalBytes(open)
	m.stats.PeakEntries = max(m.stats.PeakEntries, m.stats.Entries)
	m.stats.PeakBytes = max(m.stats.PeakBytes, m.stats.Bytes)
}
