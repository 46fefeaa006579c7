package host

import (
	"errors"
	"fmt"

	"github.com/gorun-hpc/gorun/internal/cuda"
)

const (
	chunkBytes = 512 << 10
	laneBytes  = 2 * chunkBytes
	// collectiveLanes is what the one running collective needs: one in each direction.
	collectiveLanes = 2
	// MinPinnedBytes is the smallest pool that gives each use of it a share.
	MinPinnedBytes = (collectiveLanes + 2) * laneBytes
)

// A lane is two chunks of pinned memory: the GPU works on one while the CPU
// works on the other.
type lane struct {
	memory []byte
	chunks [2]chunk
	use    use
}

// A chunk is the CPU's only while no copy to or from it is in flight.
type chunk struct {
	bytes    []byte
	event    cuda.Event
	inFlight bool
}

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
	InUse int64
	Limit int64
}

// pool hands out lanes, allocating them as they are first needed.
type pool struct {
	device *cuda.Device
	limit  int64
	all    []*lane
	idle   []*lane
	taken  [useCount]int
}

func (p *pool) share(u use) int {
	if u == forCollectives {
		return collectiveLanes
	}
	return (int(p.limit/laneBytes) - collectiveLanes) / 2
}

// get returns a lane, or nil if u has used up its share.
func (p *pool) get(u use) (*lane, error) {
	if p.taken[u] == p.share(u) {
		return nil, nil
	}
	if len(p.idle) == 0 {
		if err := p.grow(); err != nil {
			return nil, fmt.Errorf("pinning %d bytes for staging, with %d pinned: %w", laneBytes, p.stats().Bytes, err)
		}
	}
	l := p.idle[len(p.idle)-1]
	p.idle = p.idle[:len(p.idle)-1]
	l.use = u
	p.taken[u]++
	return l, nil
}

func (p *pool) grow() (err error) {
	driver, context := p.device.Driver(), p.device.Context()
	l := new(lane)
	if l.memory, err = driver.AllocPinned(context, laneBytes); err != nil {
		return err
	}
	for i := range l.chunks {
		l.chunks[i].bytes = l.memory[i*chunkBytes:][:chunkBytes]
		if l.chunks[i].event, err = driver.NewEvent(context); err != nil {
			return errors.Join(err, p.destroy(l))
		}
	}
	p.all, p.idle = append(p.all, l), append(p.idle, l)
	return nil
}

// put takes back a lane that has no copy in flight.
func (p *pool) put(l *lane) {
	p.taken[l.use]--
	p.idle = append(p.idle, l)
}

func (p *pool) destroy(l *lane) (err error) {
	driver, context := p.device.Driver(), p.device.Context()
	for _, c := range l.chunks {
		if c.event != 0 {
			err = errors.Join(err, driver.DestroyEvent(context, c.event))
		}
	}
	return errors.Join(err, driver.FreePinned(context, l.memory))
}

func (p *pool) close() (err error) {
	for _, l := range p.all {
		err = errors.Join(err, p.destroy(l))
	}
	p.all, p.idle = nil, nil
	return err
}

func (p *pool) stats() PinnedStats {
	return PinnedStats{
		Bytes: int64(len(p.all)) * laneBytes,
		InUse: int64(len(p.all)-len(p.idle)) * laneBytes,
		Limit: p.limit,
	}
}
