package cudaipc

import (
	"errors"
	"slices"
	"sync/atomic"

	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/ipccache"
	"github.com/gorun-hpc/gorun/transport"
)

// A mappingKey is never an address, since a new allocation may get an old one's.
type mappingKey struct {
	owner int
	id    cuda.BufferID
}

type mappings = ipccache.Cache[mappingKey, cuda.Ptr]

// mappingUnit is what the driver shares memory in: a small allocation pins the
// whole block that it was carved from.
const mappingUnit = 2 << 20

// A lease turns an operation's addresses into pointers, all or none, and keeps
// their mappings open until release.
type lease struct {
	transport *Transport
	addresses []address
	mapped    []*address // those in other processes, in the order of items and bases
	items     []ipccache.Item[mappingKey]
	bases     []cuda.Ptr

	errands atomic.Int32 // that are running off the progress path
	granted bool
}

// request starts the lease. A cache hit grants it at once. Opening takes 100 µs
// and closing can wait for the GPU, so a miss is served off the progress path.
func (l *lease) request(t *Transport, addresses []address) {
	l.transport, l.addresses = t, addresses
	for i := range addresses {
		a := &addresses[i]
		if a.process == t.process && a.device == t.device.UUID() {
			continue
		}
		// A process cannot open its own handles, even for another device.
		if a.process == t.process || !a.exported() {
			return
		}
		bytes := int64(a.size+mappingUnit-1) / mappingUnit * mappingUnit
		l.mapped = append(l.mapped, a)
		l.items = append(l.items, ipccache.Item[mappingKey]{Key: mappingKey{a.owner, a.id}, Bytes: bytes})
	}
	l.bases = make([]cuda.Ptr, len(l.items))
	if l.granted = len(l.items) == 0 || t.cache.Load().TryAcquire(l.items, l.bases); l.granted {
		return
	}
	l.alongside(t, func() { l.granted = l.acquire() == nil })
}

// alongside runs errand off the progress path. The lease waits for it.
func (l *lease) alongside(t *Transport, errand func()) {
	l.errands.Add(1)
	t.spawn(func() {
		errand()
		l.errands.Add(-1)
		t.env.Wake()
	})
}

func (l *lease) acquire() error {
	t := l.transport
	cache := t.cache.Load()
	open := func(i int) (cuda.Ptr, error) {
		return t.device.Driver().OpenMemory(t.device.Context(), l.mapped[i].handle)
	}
	err := cache.Acquire(l.items, l.bases, open)
	if errors.Is(err, cuda.ErrAlreadyMapped) {
		// The owner has freed memory behind our back, and reused its addresses.
		cache.DropIdle(func(k mappingKey) bool {
			return slices.ContainsFunc(l.mapped, func(a *address) bool { return a.owner == k.owner })
		})
		err = cache.Acquire(l.items, l.bases, open)
	}
	return err
}

// Poll is Done once the lease is granted, or ends with transport.ErrDeclined.
func (l *lease) Poll() (transport.State, error) {
	if l.errands.Load() > 0 {
		return transport.Busy, nil
	}
	if !l.granted {
		return transport.Done, transport.ErrDeclined
	}
	return transport.Done, nil
}

// pointers returns where the addresses of a granted lease are in this process.
func (l *lease) pointers() []cuda.Ptr {
	pointers := make([]cuda.Ptr, len(l.addresses))
	bases := l.bases
	for i := range l.addresses {
		a := &l.addresses[i]
		base := a.base
		if a.process != l.transport.process {
			base, bases = bases[0], bases[1:]
		}
		pointers[i] = base + cuda.Ptr(a.offset)
	}
	return pointers
}

// release ends a lease whose Poll has returned Done. It may be repeated.
func (l *lease) release() {
	if l.granted {
		l.transport.cache.Load().Release(l.items)
		l.granted = false
	}
}

func (t *Transport) closeMapping(_ mappingKey, base cuda.Ptr) {
	if err := t.device.Driver().CloseMemory(t.device.Context(), base); err != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.closeErr == nil {
			t.closeErr = err
		}
	}
}

// drop closes the matching mappings, once they are out of use.
func (t *Transport) drop(match func(mappingKey) bool) {
	if cache := t.cache.Load(); cache != nil {
		cache.Drop(match)
	}
}
