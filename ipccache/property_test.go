package ipccache_test

import (
	"errors"
	"flag"
	"log"
	"os"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/gorun-hpc/gorun/ipccache"
)

// TestMain sets defaults that the command line can override; -rapid.seed=0
// explores at random.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "500", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			log.Fatal(err)
		}
	}
	os.Exit(m.Run())
}

const keys = 8

// machine applies each action to a Cache and to the model. The driver checks the
// bounds, and that each mapping is closed once and never while in use. Matching
// the model's callbacks, in order, checks the rest.
type machine struct {
	driver   *driver
	model    *model
	requests *rapid.Generator[[]item]
	held     [][]item
}

func TestCacheMatchesModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		limits := ipccache.Limits{
			Entries: rapid.SampledFrom([]int{4, 3, 6, 2, keys, 1, 0}).Draw(t, "entries"),
			Bytes:   rapid.SampledFrom([]int64{12, 100, 20, 7, 1, 0}).Draw(t, "bytes"),
		}
		catalogue := make([]item, keys)
		for key := range catalogue {
			catalogue[key] = item{Key: key, Bytes: rapid.Int64Range(0, 9).Draw(t, "size")}
		}
		m := &machine{
			driver:   newDriver(t, limits),
			model:    &model{limits: limits, users: map[int]int{}},
			requests: rapid.SliceOfN(rapid.SampledFrom(catalogue), 0, 4),
		}
		t.Repeat(rapid.StateMachineActions(m))
		for _, items := range m.held {
			m.driver.release(items)
		}
		m.driver.cache.DropIdle(everything)
		if n := len(m.driver.open); n > 0 {
			t.Fatalf("%d mappings are still open after every release", n)
		}
	})
}

func (m *machine) Acquire(t *rapid.T) { m.acquire(t, noKey) }

func (m *machine) AcquireWithFailingOpen(t *rapid.T) {
	m.acquire(t, rapid.IntRange(0, keys-1).Draw(t, "failing key"))
}

// AcquireAndRelease keeps the cache full of idle entries, so that it must evict.
func (m *machine) AcquireAndRelease(t *rapid.T) {
	if m.acquire(t, noKey) {
		m.release(len(m.held) - 1)
	}
}

func (m *machine) acquire(t *rapid.T, failingKey int) bool {
	items := m.requests.Draw(t, "items")
	got, want := m.driver.acquire(items, failingKey), m.model.acquire(items, failingKey)
	if !errors.Is(got, want) {
		t.Fatalf("Acquire returned %v, want %v", got, want)
	}
	if got == nil {
		m.held = append(m.held, items)
	}
	return got == nil
}

func (m *machine) TryAcquire(t *rapid.T) {
	items := m.requests.Draw(t, "items")
	got, want := m.driver.tryAcquire(items), m.model.tryAcquire(items)
	if got != want {
		t.Fatalf("TryAcquire returned %v", got)
	}
	if got {
		m.held = append(m.held, items)
	}
}

func (m *machine) Release(t *rapid.T) {
	if len(m.held) == 0 {
		t.Skip("nothing is held")
	}
	m.release(rapid.IntRange(0, len(m.held)-1).Draw(t, "request"))
}

func (m *machine) release(i int) {
	m.driver.release(m.held[i])
	m.model.release(m.held[i])
	m.held = slices.Delete(m.held, i, i+1)
}

func drawMatch(t *rapid.T) func(int) bool {
	chosen := rapid.SliceOfN(rapid.IntRange(0, keys-1), 0, 3).Draw(t, "keys")
	return func(key int) bool { return slices.Contains(chosen, key) }
}

func (m *machine) DropIdle(t *rapid.T) {
	match := drawMatch(t)
	if got, want := m.driver.cache.DropIdle(match), m.model.dropIdle(match); got != want {
		t.Fatalf("DropIdle returned %d, want %d", got, want)
	}
}

// Drop spares the keys in use, for which it would wait for ever.
func (m *machine) Drop(t *rapid.T) {
	match := drawMatch(t)
	got := m.driver.cache.Drop(func(key int) bool { return match(key) && m.model.users[key] == 0 })
	if want := m.model.dropIdle(match); got != want {
		t.Fatalf("Drop returned %d, want %d", got, want)
	}
}

func (m *machine) DropKey(t *rapid.T) {
	key := rapid.IntRange(0, keys-1).Draw(t, "key")
	if m.model.users[key] > 0 {
		t.Skip("DropKey would wait for ever")
	}
	if got, want := m.driver.cache.DropKey(key), m.model.dropIdle(only(key)); got != want {
		t.Fatalf("DropKey returned %d, want %d", got, want)
	}
}

// Check runs after every action.
func (m *machine) Check(t *rapid.T) {
	if got, want := m.driver.calls, m.model.calls; !slices.Equal(got, want) {
		t.Fatalf("callbacks were %v, want %v", got, want)
	}
	if got, want := m.driver.cache.Stats(), m.model.stats; got != want {
		t.Fatalf("stats are %+v, want %+v", got, want)
	}
	// A hold that leaked shows here, before it can hang a later Drop.
	for _, it := range m.model.open {
		if got, want := m.driver.cache.Users(it.Key), m.model.users[it.Key]; got != want {
			t.Fatalf("%d has %d users, want %d", it.Key, got, want)
		}
	}
}
