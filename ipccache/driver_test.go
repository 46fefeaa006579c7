package ipccache_test

import (
	"errors"
	"sync"

	"github.com/gorun-hpc/gorun/ipccache"
)

const noKey = -1

var errOpen = errors.New("open failed")

func everything(int) bool { return true }

func only(key int) func(int) bool { return func(k int) bool { return k == key } }

// reporter is a *testing.T or a *rapid.T.
type reporter interface {
	Errorf(format string, args ...any)
}

type mapping struct {
	item
	users int
}

// driver is a Cache with the other side of its callbacks. It knows what is really
// open and in use, and reports any breach of the Cache's promises at once.
type driver struct {
	t      reporter
	limits ipccache.Limits
	cache  *ipccache.Cache[int, *mapping]
	during func(call) // runs within each callback, when the mapping counts as open

	mu    sync.Mutex
	open  map[int]*mapping
	bytes int64
	calls []call
}

func newDriver(t reporter, limits ipccache.Limits) *driver {
	d := &driver{t: t, limits: limits, open: map[int]*mapping{}, during: func(call) {}}
	d.cache = ipccache.New(limits, d.closeMapping)
	return d
}

func (d *driver) openMapping(it item, fail bool) (*mapping, error) {
	defer d.during(call{"open", it.Key})
	d.mu.Lock()
	defer d.mu.Unlock()
	d.calls = append(d.calls, call{"open", it.Key})
	if d.open[it.Key] != nil {
		d.t.Errorf("opened %d twice", it.Key)
	}
	if len(d.open) >= d.limits.Entries || it.Bytes > d.limits.Bytes-d.bytes {
		d.t.Errorf("opened %v beside %d mappings of %d bytes, beyond %+v", it, len(d.open), d.bytes, d.limits)
	}
	if fail {
		return nil, errOpen
	}
	m := &mapping{item: it}
	d.open[it.Key] = m
	d.bytes += it.Bytes
	return m, nil
}

func (d *driver) closeMapping(key int, m *mapping) {
	d.during(call{"close", key})
	d.mu.Lock()
	defer d.mu.Unlock()
	d.calls = append(d.calls, call{"close", key})
	if d.open[key] != m {
		d.t.Errorf("closed a mapping of %d that is not open", key)
	}
	if m.users > 0 {
		d.t.Errorf("closed %d while in use", key)
	}
	delete(d.open, key)
	d.bytes -= m.Bytes
}

func (d *driver) acquire(items []item, failingKey int) error {
	values := make([]*mapping, len(items))
	err := d.cache.Acquire(items, values, func(i int) (*mapping, error) {
		return d.openMapping(items[i], items[i].Key == failingKey)
	})
	d.receive(items, values, err == nil)
	return err
}

func (d *driver) tryAcquire(items []item) bool {
	values := make([]*mapping, len(items))
	ok := d.cache.TryAcquire(items, values)
	d.receive(items, values, ok)
	return ok
}

func (d *driver) receive(items []item, values []*mapping, ok bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for i, m := range values {
		switch {
		case !ok && m != nil:
			d.t.Errorf("a failed request handed out %d", m.Key)
		case ok && (m == nil || m != d.open[items[i].Key]):
			d.t.Errorf("got something other than the open mapping of %d", items[i].Key)
		case ok:
			m.users++
		}
	}
}

func (d *driver) release(items []item) {
	d.mu.Lock()
	for _, it := range items {
		if m := d.open[it.Key]; m != nil { // else closeMapping has complained
			m.users--
		}
	}
	d.mu.Unlock()
	d.cache.Release(items)
}

// mappingOf returns the open mapping of key, or nil.
func (d *driver) mappingOf(key int) *mapping {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.open[key]
}

// finish drops everything, and expects that to leave nothing open.
func (d *driver) finish() {
	d.cache.Drop(everything)
	if s := d.cache.Stats(); len(d.open) != 0 || s.Entries != 0 || s.Bytes != 0 {
		d.t.Errorf("%d mappings were never closed; stats %+v", len(d.open), s)
	}
}
