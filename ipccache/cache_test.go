package ipccache_test

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/gorun-hpc/gorun/ipccache"
)

// small returns an item of one byte for each key.
func small(keys ...int) (items []item) {
	for _, key := range keys {
		items = append(items, item{Key: key, Bytes: 1})
	}
	return items
}

func room(entries int) ipccache.Limits { return ipccache.Limits{Entries: entries, Bytes: 1 << 20} }

func mustAcquire(t *testing.T, d *driver, keys ...int) {
	t.Helper()
	if err := d.acquire(small(keys...), noKey); err != nil {
		t.Fatalf("Acquire of %v: %v", keys, err)
	}
}

func TestRefusals(t *testing.T) {
	for name, c := range map[string]struct {
		limits ipccache.Limits
		items  []item
	}{
		"no entries":      {ipccache.Limits{Bytes: 8}, small(1)},
		"no bytes":        {ipccache.Limits{Entries: 8}, []item{{Key: 1}}},
		"negative limits": {ipccache.Limits{Entries: -1, Bytes: -1}, small(1)},
		"sum overflows": {
			ipccache.Limits{Entries: 8, Bytes: math.MaxInt64},
			[]item{{Key: 1, Bytes: math.MaxInt64}, {Key: 2, Bytes: math.MaxInt64}, {Key: 3, Bytes: 2}},
		},
	} {
		d := newDriver(t, c.limits)
		if err := d.acquire(c.items, noKey); !errors.Is(err, ipccache.ErrNoRoom) || len(d.calls) > 0 {
			t.Errorf("%s: got %v after calls %v", name, err, d.calls)
		}
	}
}

func TestNegativeSizeIsAnError(t *testing.T) {
	d := newDriver(t, room(2))
	err := d.acquire([]item{{Key: 1, Bytes: 1}, {Key: 2, Bytes: -5}}, noKey)
	if !strings.Contains(fmt.Sprint(err), "negative size, -5") || len(d.calls) > 0 {
		t.Errorf("got %v after calls %v", err, d.calls)
	}
}

func TestMisusePanics(t *testing.T) {
	d := newDriver(t, room(2))
	mustAcquire(t, d, 1)
	d.release(small(1))
	for want, misuse := range map[string]func(){
		"Release of 1, which is not in use": func() { d.cache.Release(small(1)) },
		"Release of 2, which is not in use": func() { d.cache.Release(small(2)) },
		"0 values for 1 items":              func() { d.cache.TryAcquire(small(1), nil) },
	} {
		t.Run(want, func(t *testing.T) {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, want) {
					t.Errorf("panic: %s", got)
				}
			}()
			misuse()
		})
	}
	d.finish()
}

func TestProgressPathDoesNotAllocate(t *testing.T) {
	d := newDriver(t, room(2))
	mustAcquire(t, d, 1, 2)
	allocs := testing.AllocsPerRun(10, func() {
		var values [3]*mapping
		hit, miss := []item{{Key: 1}, {Key: 2}, {Key: 1}}, []item{{Key: 1}, {Key: 3}}
		if !d.cache.TryAcquire(hit, values[:]) || d.cache.TryAcquire(miss, values[:]) || d.cache.Stats().Entries != 2 {
			t.Fatal("wrong answer")
		}
		d.cache.Release(hit)
	})
	if allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}
