package ipccache_test

import (
	"errors"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/gorun-hpc/gorun/ipccache"
)

// stall holds up the callback c. reached is closed when it has begun, and it
// ends when the test calls resume.
func stall(d *driver, c call) (reached <-chan struct{}, resume func()) {
	begun, resumed := make(chan struct{}), make(chan struct{})
	d.during = func(got call) {
		if got == c {
			close(begun)
			<-resumed
		}
	}
	return begun, func() { close(resumed) }
}

// stalledCallbacks are the two that an Acquire of 3 makes when it evicts 2.
var stalledCallbacks = []call{{"close", 2}, {"open", 3}}

// startEviction leaves 1 in use and 2 idle in a full cache, and returns when a
// goroutine that acquires 3 is stalled in c.
func startEviction(t *testing.T, wg *sync.WaitGroup, c call) (d *driver, resume func()) {
	d = newDriver(t, room(2))
	mustAcquire(t, d, 1, 2)
	d.release(small(2))
	reached, resume := stall(d, c)
	wg.Go(func() {
		if err := d.acquire(small(3), noKey); err != nil {
			t.Error(err)
			return
		}
		d.release(small(3))
	})
	<-reached
	return d, resume
}

func TestHitsDoNotWaitForCallbacks(t *testing.T) {
	for _, c := range stalledCallbacks {
		var wg sync.WaitGroup
		d, resume := startEviction(t, &wg, c)
		mustAcquire(t, d, 1)
		if !d.tryAcquire(small(1)) || d.tryAcquire(small(c.key)) {
			t.Errorf("during %v, TryAcquire should find 1 and not %d", c, c.key)
		}
		d.release(small(1, 1, 1))
		if got := d.cache.Stats().Entries; c.verb == "close" && got != 2 {
			t.Errorf("Stats counts %d entries before the close has ended", got)
		}
		resume()
		wg.Wait()
		d.finish()
	}
}

func TestDropWaitsForCallbacksUnderWay(t *testing.T) {
	for _, c := range stalledCallbacks {
		var wg sync.WaitGroup
		d, resume := startEviction(t, &wg, c)
		wg.Go(func() {
			d.cache.Drop(only(c.key))
			if d.mappingOf(c.key) != nil {
				t.Errorf("Drop returned during %v", c)
			}
		})
		// A wait for a mutex cannot be observed, so give a faulty Drop its chance.
		for range 1000 {
			runtime.Gosched()
		}
		resume()
		wg.Wait()
	}
}

func TestDropWaitsForUsersAndServesOtherKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDriver(t, room(3))
		mustAcquire(t, d, 1, 1, 2, 3)
		d.release(small(3))
		var returned atomic.Int32
		for range 2 {
			go func() {
				d.cache.Drop(everything)
				returned.Add(1)
			}()
		}
		expectOpen := func(entries int, drops int32) {
			t.Helper()
			synctest.Wait()
			if got := d.cache.Stats().Entries; got != entries || returned.Load() != drops {
				t.Fatalf("%d open and %d Drops returned, want %d and %d", got, returned.Load(), entries, drops)
			}
		}
		expectOpen(2, 0)
		if err := d.acquire(small(1), noKey); !errors.Is(err, ipccache.ErrNoRoom) || d.tryAcquire(small(1)) {
			t.Fatalf("a key that Drop waits for took a new user; Acquire returned %v", err)
		}
		mustAcquire(t, d, 4)
		d.release(small(1, 2))
		expectOpen(2, 0)
		mustAcquire(t, d, 2) // a new mapping, which the Drops must leave alone
		d.release(small(1))
		expectOpen(2, 2)
		d.release(small(2, 4))
		d.finish()
	})
}

func TestStress(t *testing.T) {
	const workers, steps = 8, 1500
	for _, limits := range []ipccache.Limits{room(1), room(2), {Entries: 5, Bytes: 20}} {
		d := newDriver(t, limits)
		d.during = func(call) { runtime.Gosched() }
		var wg sync.WaitGroup
		for worker := range workers {
			wg.Go(func() {
				rng := rand.New(rand.NewPCG(1, uint64(worker)))
				for range steps {
					randomStep(t, d, rng)
				}
			})
		}
		wg.Wait()
		d.finish()
		s := d.cache.Stats()
		if calls := s.Misses + s.Evictions + s.Drops; calls != int64(len(d.calls)) || calls == 0 {
			t.Errorf("stats are %+v after %d callbacks", s, len(d.calls))
		}
	}
}

func randomStep(t *testing.T, d *driver, rng *rand.Rand) {
	items := make([]item, 1+rng.IntN(3))
	for i := range items {
		key := rng.IntN(keys)
		items[i] = item{Key: key, Bytes: int64(1 + key)}
	}
	key, acquired := items[0].Key, false
	switch rng.IntN(10) {
	case 0:
		before := d.mappingOf(key)
		d.cache.DropKey(key)
		if before != nil && before == d.mappingOf(key) {
			t.Errorf("DropKey left %d open", key)
		}
	case 1:
		d.cache.DropIdle(only(key))
	case 2, 3, 4:
		acquired = d.tryAcquire(items)
	default:
		acquired = d.acquire(items, rng.IntN(4*keys)) == nil
	}
	if acquired {
		runtime.Gosched()
		d.release(items)
	}
}
