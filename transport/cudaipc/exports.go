package cudaipc

import (
	"encoding/binary"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/transport"
)

// sweepEvery bounds how long peers keep memory that was freed behind our back.
const sweepEvery = 50 * time.Millisecond

var errFreedInUse = errors.New("a device buffer was freed while an operation used it")

// exports remembers who may have each of this rank's allocations mapped. A
// mapping keeps memory allocated after its owner frees it, so the owner recalls
// the mappings first.
type exports struct {
	env transport.Env

	mu   sync.Mutex // never held across env.Notify, which takes the engine's lock
	byID map[cuda.BufferID]*export
	left map[int]bool
}

type export struct {
	base      cuda.Ptr
	handle    cuda.IPCHandle
	importers map[int]bool
	recalled  chan struct{} // not nil during a recall, and closed when it is over
}

func (x *exports) init(env transport.Env) {
	x.env, x.byID, x.left = env, map[cuda.BufferID]*export{}, map[int]bool{}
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
		e = &export{base: a.Base, handle: handle, importers: map[int]bool{}}
		x.byID[a.ID] = e
	}
	if e.recalled != nil {
		return cuda.IPCHandle{}
	}
	return e.handle
}

// lend records that peer may map the allocation of a.
func (x *exports) lend(a *address, peer int) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if e := x.byID[a.id]; a.exported() && e != nil && e.recalled == nil && !x.left[peer] && peer != a.owner {
		e.importers[peer] = true
	}
}

// recall asks the importers of id to close it. The channel is closed once they
// have, and is nil if there are none.
func (x *exports) recall(id cuda.BufferID) <-chan struct{} {
	x.mu.Lock()
	e := x.byID[id]
	if e == nil || len(e.importers) == 0 {
		delete(x.byID, id)
		x.mu.Unlock()
		return nil
	}
	var ask []int
	if e.recalled == nil {
		e.recalled, ask = make(chan struct{}), slices.Collect(maps.Keys(e.importers))
	}
	x.mu.Unlock()
	for _, peer := range ask {
		x.env.Notify(peer, notice(pleaseClose, id))
	}
	return e.recalled
}

// Trim implements cuda.Holder.
func (x *exports) Trim() {}

// Holds implements cuda.Holder.
func (x *exports) Holds() string { return "" }

// Unshare implements cuda.Sharer.
func (x *exports) Unshare(id cuda.BufferID) {
	if recalled := x.recall(id); recalled != nil {
		<-recalled
	}
}

func (x *exports) unshareAll() {
	ids := x.matching(func(cuda.BufferID, *export) bool { return true })
	for _, id := range ids {
		x.recall(id)
	}
	for _, id := range ids {
		x.Unshare(id)
	}
}

func (x *exports) matching(match func(cuda.BufferID, *export) bool) (ids []cuda.BufferID) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for id, e := range x.byID {
		if match(id, e) {
			ids = append(ids, id)
		}
	}
	return ids
}

// sweep recalls allocations that other code has freed, until stop is closed.
func (x *exports) sweep(driver cuda.Driver, stop <-chan struct{}) {
	ticker := time.NewTicker(sweepEvery)
	defer ticker.Stop()
	for {
		select {
		case <-stop:
			return
		case <-ticker.C:
		}
		for _, id := range x.matching(func(id cuda.BufferID, e *export) bool {
			now, found, err := driver.Lookup(e.base)
			return err == nil && (!found || now.ID != id)
		}) {
			x.recall(id)
		}
	}
}

// closedBy records that peer has no mapping of id.
func (x *exports) closedBy(peer int, id cuda.BufferID) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if e := x.byID[id]; e != nil {
		x.strike(peer, id, e)
	}
}

func (x *exports) peerLeft(peer int) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.left[peer] = true
	for id, e := range x.byID {
		x.strike(peer, id, e)
	}
}

func (x *exports) strike(peer int, id cuda.BufferID, e *export) {
	if delete(e.importers, peer); e.recalled != nil && len(e.importers) == 0 {
		close(e.recalled)
		delete(x.byID, id)
	}
}

// noticeKind is the first byte of a notice; a buffer id follows.
type noticeKind byte

const (
	pleaseClose noticeKind = iota
	haveClosed
)

func notice(kind noticeKind, id cuda.BufferID) []byte {
	return binary.LittleEndian.AppendUint64([]byte{byte(kind)}, uint64(id))
}

// Notice implements transport.Listener.
func (t *Transport) Notice(peer int, msg []byte) {
	id := cuda.BufferID(binary.LittleEndian.Uint64(msg[1:]))
	if noticeKind(msg[0]) == haveClosed {
		t.exports.closedBy(peer, id)
		return
	}
	t.spawn(func() {
		t.drop(func(k mappingKey) bool { return k == mappingKey{peer, id} })
		t.env.Notify(peer, notice(haveClosed, id))
	})
}

// PeerLeft implements transport.Listener.
func (t *Transport) PeerLeft(peer int) {
	t.exports.peerLeft(peer)
	if t.cache.Load() != nil {
		t.spawn(func() { t.drop(func(k mappingKey) bool { return k.owner == peer }) })
	}
}
