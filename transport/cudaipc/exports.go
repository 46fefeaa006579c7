package cudaipc

import (
	"errors"
	"sync"
	"time"

	"github.com/gorun-hpc/gorun/internal/cuda"
)

const (
	// sweepEvery bounds how long peers keep memory that was freed behind our back.
	sweepEvery = 50 * time.Millisecond
	// A new export checks this many of the latest ones, and this many others.
	checksPerExport = 8
)

var errFreedInUse = errors.New("a device buffer was freed while an operation used it")

// exports remembers who may have each of this rank's allocations mapped. A
// mapping keeps memory allocated after its owner frees it, so the owner recalls
// the mappings first.
type exports struct {
	post func(peer int, msg []byte)

	mu     sync.Mutex
	byID   map[cuda.BufferID]*export
	latest [checksPerExport]cuda.BufferID
	left   map[int]bool
}

type export struct {
	allocation
	handle    cuda.IPCHandle
	importers map[int]bool
	recalled  chan struct{} // not nil during a recall, and closed when it is over
}

type allocation struct {
	id   cuda.BufferID
	base cuda.Ptr
}

func (a allocation) freed(driver cuda.Driver) bool {
	now, found, err := driver.Lookup(a.base)
	return err == nil && (!found || now.ID != a.id)
}

func (x *exports) init(post func(int, []byte)) {
	x.post, x.byID, x.left = post, map[cuda.BufferID]*export{}, map[int]bool{}
}

// handle returns the handle of a, or a zero one if it cannot be shared now.
func (x *exports) handle(driver cuda.Driver, a cuda.Allocation) cuda.IPCHandle {
	x.mu.Lock()
	defer x.mu.Unlock()
	e := x.byID[a.ID]
	if e == nil {
		handle, err := driver.ExportMemory(a.Context, a.Base)
		if err != nil {
			return cuda.IPCHandle{}
		}
		x.checkSome(driver)
		e = &export{allocation: allocation{a.ID, a.Base}, handle: handle, importers: map[int]bool{}}
		x.byID[a.ID] = e
		copy(x.latest[1:], x.latest[:])
		x.latest[0] = a.ID
	}
	if e.recalled != nil {
		return cuda.IPCHandle{}
	}
	return e.handle
}

// checkSome recalls what other code has freed without waiting for the sweep. The
// latest exports are the likeliest, and a random sample of the rest keeps the dead
// to a small share of the table. Finding one costs no check, since it happens once
// to each, so the work is constant for each export. The caller holds x.mu.
func (x *exports) checkSome(driver cuda.Driver) {
	for _, id := range x.latest {
		if e := x.byID[id]; e != nil && e.recalled == nil && e.freed(driver) {
			x.recall(e)
		}
	}
	checks := checksPerExport
	for _, e := range x.byID {
		if e.recalled == nil && e.freed(driver) {
			x.recall(e)
		} else if checks--; checks == 0 {
			return
		}
	}
}

// lend records that peer may map the allocation of a.
func (x *exports) lend(a *address, peer int) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if e := x.byID[a.id]; a.exported() && e != nil && e.recalled == nil && !x.left[peer] && peer != a.owner {
		e.importers[peer] = true
	}
}

// recall asks the importers of e to close it, and forgets e once they have. The
// caller holds x.mu.
func (x *exports) recall(e *export) {
	switch {
	case len(e.importers) == 0:
		delete(x.byID, e.id)
	case e.recalled == nil:
		e.recalled = make(chan struct{})
		for peer := range e.importers {
			x.post(peer, notice(pleaseClose, e.id))
		}
	}
}

// recallAll returns a channel for each of ids that has importers, which is closed
// once it has none.
func (x *exports) recallAll(ids []cuda.BufferID) (recalls []chan struct{}) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, id := range ids {
		if e := x.byID[id]; e != nil {
			if x.recall(e); e.recalled != nil {
				recalls = append(recalls, e.recalled)
			}
		}
	}
	return recalls
}

// unshare returns once no live peer has any of ids mapped.
func (x *exports) unshare(ids ...cuda.BufferID) {
	for _, recalled := range x.recallAll(ids) {
		<-recalled
	}
}

func (x *exports) matching(match func(allocation) bool) (ids []cuda.BufferID) {
	x.mu.Lock()
	all := make([]allocation, 0, len(x.byID))
	for _, e := range x.byID {
		all = append(all, e.allocation)
	}
	x.mu.Unlock() // which the progress path needs, while match may call the driver
	for _, a := range all {
		if match(a) {
			ids = append(ids, a.id)
		}
	}
	return ids
}

func (x *exports) all() []cuda.BufferID {
	return x.matching(func(allocation) bool { return true })
}

// dead lists the allocations that other code has freed.
func (x *exports) dead(driver cuda.Driver) []cuda.BufferID {
	return x.matching(func(a allocation) bool { return a.freed(driver) })
}

// sweep recalls dead allocations until stop is closed.
func (x *exports) sweep(driver cuda.Driver, stop <-chan struct{}) {
	ticker := time.NewTicker(sweepEvery)
	defer ticker.Stop()
	for {
		select {
		case <-stop:
			return
		case <-ticker.C:
			x.recallAll(x.dead(driver))
		}
	}
}

// closedBy records that peer has no mapping of id.
func (x *exports) closedBy(peer int, id cuda.BufferID) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if e := x.byID[id]; e != nil {
		x.strike(peer, e)
	}
}

func (x *exports) peerLeft(peer int) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.left[peer] = true
	for _, e := range x.byID {
		x.strike(peer, e)
	}
}

func (x *exports) strike(peer int, e *export) {
	if delete(e.importers, peer); e.recalled != nil && len(e.importers) == 0 {
		close(e.recalled)
		delete(x.byID, e.id)
	}
}
