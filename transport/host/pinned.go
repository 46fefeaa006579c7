package host

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/gorun-hpc/gorun/internal/config"
	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/transport"
)

const (
	// collectiveLanes is what one running collective needs: one in each direction.
	collectiveLanes = 2
	// MinPinnedBytes is the smallest pool that gives each use of it a share.
	MinPinnedBytes = (collectiveLanes + 2) * laneBytes
	// keepIdle is how long a lane outlives its last use.
	keepIdle = time.Second
)

// use is what a lane is taken for. Each use has a share of the pool of its own,
// for if sends could take every lane while they wait for receivers that need
// one, neither would move.
type use uint8

const (
	forSending use = iota
	forReceiving
	forCollectives
	useCount
)

// PinnedStats describes the pool of pinned host memory, in bytes.
type PinnedStats struct {
	Bytes int64 // allocated
	Peak  int64 // the most that Bytes has been
	InUse int64
	Limit int64
}

// pool hands out pinned lanes. It allocates them as they are needed, and frees
// those that lie idle. It is a cuda.Holder.
type pool struct {
	env    transport.Env
	limit  int64
	device *cuda.Device // set by open

	// freeing is held while lanes are freed, which never happens on the progress
	// path. It is taken before mu.
	freeing sync.Mutex
	freeErr error
	rescues sync.WaitGroup

	mu          sync.Mutex
	lanes, peak int     // a lane counts until it has been freed
	idle        []*lane // longest idle first
	taken       [useCount]int
	shrinker    *time.Timer // nil unless it is due

	starved  bool  // the last attempt to grow ran out of memory
	rescuing bool  // another, which trims first, is under way
	failure  error // of that one, until a caller is told
}

func (p *pool) open(device *cuda.Device) {
	p.device = device
	device.AddHolder(p)
}

func (p *pool) share(u use) int {
	if u == forCollectives {
		return collectiveLanes
	}
	return (int(p.limit/laneBytes) - collectiveLanes) / 2
}

// get returns a lane, or nil if there is none for u now. A message may wait then:
// a lane of its use will come back, or Env.Wake will be called.
func (p *pool) get(u use) (*lane, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.taken[u] == p.share(u) {
		return nil, nil
	}
	if len(p.idle) == 0 {
		if err := p.grow(u); len(p.idle) == 0 {
			return nil, err
		}
	}
	l := p.idle[len(p.idle)-1]
	p.idle = p.idle[:len(p.idle)-1]
	l.use, p.failure = u, nil
	p.taken[u]++
	return l, nil
}

// grow adds an idle lane if it can do so at once. The caller holds p.mu.
func (p *pool) grow(u use) error {
	if p.rescuing || p.starved && p.taken[u] > 0 || int64(p.lanes+1)*laneBytes > p.limit {
		return nil
	}
	l, err := newPinnedLane(p.device)
	p.starved = errors.Is(err, cuda.ErrOutOfMemory)
	switch {
	case err == nil:
		p.add(l)
		return nil
	case !p.starved:
	case u == forCollectives || p.taken[u] > 0:
		return nil
	case p.failure == nil:
		p.rescuing = true
		p.rescues.Go(p.rescue)
		return nil
	default:
		err, p.failure = p.failure, nil
	}
	return fmt.Errorf("pinning %s for staging: %w", config.FormatBytes(laneBytes), err)
}

// rescue grows the pool off the progress path, which trimming may need.
func (p *pool) rescue() {
	defer p.env.Wake()
	var l *lane
	err := p.device.Allocate(func() (err error) {
		l, err = newPinnedLane(p.device)
		return err
	})
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.rescuing, p.failure = false, err; err == nil {
		p.add(l)
	}
}

func (p *pool) add(l *lane) {
	p.lanes++
	p.peak, p.starved = max(p.peak, p.lanes), false
	p.shelve(l)
}

// put takes back a lane that has no copy in flight.
func (p *pool) put(l *lane) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.taken[l.use]--
	p.shelve(l)
}

func (p *pool) shelve(l *lane) {
	l.idleSince = time.Now()
	p.idle = append(p.idle, l)
	p.schedule()
}

// schedule has the longest idle lane freed in time. The caller holds p.mu.
func (p *pool) schedule() {
	if p.shrinker == nil && len(p.idle) > 0 {
		p.shrinker = time.AfterFunc(keepIdle-time.Since(p.idle[0].idleSince), func() { p.shrink(keepIdle) })
	}
}

// shrink frees the lanes that have been idle for at least age.
func (p *pool) shrink(age time.Duration) {
	p.freeing.Lock()
	defer p.freeing.Unlock()
	for _, l := range p.takeIdle(age) {
		if err := p.device.Synchronize(l.free); p.freeErr == nil {
			p.freeErr = err
		}
		p.mu.Lock()
		p.lanes--
		p.mu.Unlock()
		p.env.Wake() // for a message that found the pool at its cap
	}
}

func (p *pool) takeIdle(age time.Duration) []*lane {
	p.mu.Lock()
	defer p.mu.Unlock()
	n := 0
	for n < len(p.idle) && time.Since(p.idle[n].idleSince) >= age {
		n++
	}
	old := slices.Clone(p.idle[:n])
	p.idle = slices.Delete(p.idle, 0, n)
	if p.shrinker != nil {
		p.shrinker.Stop()
		p.shrinker = nil
	}
	p.schedule()
	return old
}

// Trim implements cuda.Holder.
func (p *pool) Trim() { p.shrink(0) }

// Holds implements cuda.Holder.
func (p *pool) Holds() string {
	s := p.stats()
	if s.Bytes == 0 {
		return ""
	}
	return fmt.Sprintf("staging on rank %d has pinned %s", p.env.Rank(), config.FormatBytes(s.Bytes))
}

// close frees the lanes, which have all come back.
func (p *pool) close() error {
	p.rescues.Wait()
	p.device.RemoveHolder(p)
	p.Trim()
	p.freeing.Lock()
	defer p.freeing.Unlock()
	return p.freeErr
}

func (p *pool) stats() PinnedStats {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := PinnedStats{Bytes: int64(p.lanes) * laneBytes, Peak: int64(p.peak) * laneBytes, Limit: p.limit}
	for _, lanes := range p.taken {
		s.InUse += int64(lanes) * laneBytes
	}
	return s
}
