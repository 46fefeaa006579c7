package nccl

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/gorun-hpc/gorun/internal/nccl"
)

// Stats describes a rank's use of NCCL.
type Stats struct {
	// Communicators is how many the rank has now, Peak how many it had at most,
	// and Limit how many it may have.
	Communicators, Peak, Limit int
	// Fallbacks counts the collectives on device buffers that NCCL did not take.
	Fallbacks int64
	// Version is that of the library, as in "2.28.3", or "" if it is not loaded.
	Version string
}

// Stats may be called at any time.
func (t *Transport) Stats() Stats {
	r := &t.registry
	r.mu.Lock()
	defer r.mu.Unlock()
	stats := r.stats
	stats.Fallbacks = r.fallbacks.Load()
	return stats
}

// A serial names a communicator on one rank. None is used twice.
type serial uint64

// A registry lists and counts a rank's communicators. It is a cuda.Holder.
type registry struct {
	rank      int
	fallbacks atomic.Int64

	mu       sync.Mutex
	listed   map[serial]*communicator // also those that NCCL has not made yet
	last     serial
	stats    Stats
	abortErr error
}

func (r *registry) init(rank, limit int) {
	r.rank, r.listed, r.stats.Limit = rank, map[serial]*communicator{}, limit
}

func (r *registry) add(c *communicator) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.last++
	c.serial, r.listed[r.last] = r.last, c
}

func (r *registry) full() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.listed) >= r.stats.Limit
}

// each calls f under the lock.
func (r *registry) each(f func(*communicator)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range r.listed {
		f(c)
	}
}

func (r *registry) loaded(version nccl.Version) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stats.Version = version.String()
}

// made counts a communicator that NCCL has begun to make.
func (r *registry) made() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stats.Communicators++
	r.stats.Peak = max(r.stats.Peak, r.stats.Communicators)
}

func (r *registry) remove(c *communicator, abortErr error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.listed, c.serial)
	if c.handle != 0 {
		r.stats.Communicators--
	}
	r.abortErr = errors.Join(r.abortErr, abortErr)
}

// Trim gives nothing back, since a communicator belongs to all its ranks.
func (r *registry) Trim() {}

// Holds cannot give a size, which NCCL does not tell.
func (r *registry) Holds() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stats.Communicators == 0 {
		return ""
	}
	return fmt.Sprintf("NCCL on rank %d has %d of at most %d communicators (--nccl-comms)",
		r.rank, r.stats.Communicators, r.stats.Limit)
}
