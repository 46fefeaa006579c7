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

func everyMapping(mappingKey) bool { return true }

// mappingUnit is what the driver shares memory in: a small allocation pins the
// whole block that it was carved from.
const mappingUnit = 2 << 20

// A lease turns an operation's addresses into pointers, all or none, and keeps
// their mappings open until release.
type lease struct {
	transport *Transport
	addresses []address
	mapped    []*address // those in other processes, in the order of items and bases
	cache     *mappings  // that holds them: a lease maps bounce buffers only, or none
	items     []ipccache.Item[mappingKey]
	bases     []cuda.Ptr

	errands atomic.Int32 // that are running off the progress path
	granted bool
	refusal verdict
}

// request starts the lease. A cache hit grants it at once. Opening takes 100 µs
// and closing can wait for the GPU, so a miss is served off the progress path.
func (l *lease) request(t *Transport, addresses []address) {
	if !l.try(t, addresses) {
		l.alongside(t, l.acquire)
	}
}

// try grants or refuses the lease, or reports false if that takes acquire.
func (l *lease) try(t *Transport, addresses []address) bool {
	l.transport, l.addresses, l.cache = t, addresses, t.cache.Load()
	for i := range addresses {
		switch a := &addresses[i]; {
		case a.process == t.process && a.device == t.device.UUID():
		case a.process == t.process:
			l.refusal = max(l.refusal, sameProcess) // which cannot open its own handles
		case !a.exported():
			l.refusal = max(l.refusal, noHandle)
		default:
			bytes := int64(a.size+mappingUnit-1) / mappingUnit * mappingUnit
			l.mapped = append(l.mapped, a)
			l.items = append(l.items, ipccache.Item[mappingKey]{Key: mappingKey{a.owner, a.id}, Bytes: bytes})
			if a.bounce {
				l.cache = t.bounceMappings
			}
		}
	}
	l.bases = make([]cuda.Ptr, len(l.items))
	if l.granted = l.refusal == fine && (len(l.items) == 0 || l.cache.TryAcquire(l.items, l.bases)); l.granted {
		return true
	}
	for _, a := range l.mapped {
		l.refusal = max(l.refusal, t.barred(a.owner))
	}
	return l.refusal != fine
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

// acquire grants or refuses the lease, off the progress path.
func (l *lease) acquire() {
	err := l.cache.Acquire(l.items, l.bases, l.open)
	if errors.Is(err, cuda.ErrAlreadyMapped) {
		// The owner has freed memory behind our back, and reused its addresses.
		l.transport.cache.Load().DropIdle(func(k mappingKey) bool {
			return slices.ContainsFunc(l.mapped, func(a *address) bool { return a.owner == k.owner })
		})
		err = l.cache.Acquire(l.items, l.bases, l.open)
	}
	l.granted, l.refusal = err == nil, verdictOn(err)
	if errors.Is(err, ipccache.ErrNoRoom) {
		l.refusal = noRoom
	} else if l.refusal == failed {
		l.refusal = notOpened
	}
}

func (l *lease) open(i int) (cuda.Ptr, error) {
	t, a := l.transport, l.mapped[i]
	// A peer that leaves is barred before its mappings are dropped, so none outlives it.
	if why := t.barred(a.owner); why != fine {
		return 0, why
	}
	base, err := t.device.Driver().OpenMemory(t.device.Context(), a.handle)
	switch {
	case err == nil || errors.Is(err, cuda.ErrAlreadyMapped) || errors.Is(err, cuda.ErrOutOfMemory):
		return base, err
	case errors.Is(err, cuda.ErrPeerAccessUnsupported):
		t.bar(a.owner, noPeerAccess)
	case a.bounce:
		t.bar(a.owner, noIPC) // for unlike the program's memory, it cannot have been freed
	default:
		return 0, err
	}
	return 0, t.barred(a.owner)
}

// Poll is Done once the lease is granted or refused.
func (l *lease) Poll() (transport.State, error) {
	if l.errands.Load() > 0 {
		return transport.Busy, nil
	}
	return transport.Done, l.refusal.err()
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
		l.cache.Release(l.items)
		l.granted = false
	}
}

func (t *Transport) closeMapping(_ mappingKey, base cuda.Ptr) {
	if err := t.device.Synchronize(func() error { return t.device.Driver().CloseMemory(t.device.Context(), base) }); err != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.closeErr == nil {
			t.closeErr = err
		}
	}
}
