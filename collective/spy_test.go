package collective_test

import (
	"sync"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/cuda/cudatest"
	"github.com/gorun-hpc/gorun/internal/setup"
)

// A spy is a process's driver, real or simulated. It counts what the library asks
// of it, apart from the library's own counters.
type spy struct {
	cuda.Driver
	cudatest.Foreign
	bounceBytes int // mappings of this size are left out

	mu      sync.Mutex
	seen    sightings
	mapped  int
	bytes   int64
	ranks   map[int]bool
	streams map[cuda.Stream]bool
	onCopy  func()
}

type sightings struct {
	opens       int // failed ones too
	peakEntries int
	peakBytes   int64
	ranks       int // in this process
	launchers   int // streams that kernels ran on
}

// withSpies comes after the options that set the driver and the bounce buffer.
func withSpies(s *setup.Setup) {
	var spies sync.Map
	load := s.Driver
	s.Driver = func(rank int) (cuda.Driver, error) {
		driver, err := load(rank)
		if err != nil {
			return nil, err
		}
		foreign, err := cudatest.ForeignOf(driver)
		found, _ := spies.LoadOrStore(driver, &spy{
			Driver: driver, Foreign: foreign, bounceBytes: int(s.BounceBytes), ranks: map[int]bool{}, streams: map[cuda.Stream]bool{},
		})
		spy := found.(*spy)
		spy.note(func() { spy.ranks[rank] = true })
		return spy, err
	}
}

func spyOf(c *collective.Comm) *spy {
	d, err := c.GPU()
	if err != nil {
		panic(err)
	}
	return (*cuda.Device)(d).Driver().(*spy)
}

func (s *spy) note(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

func (s *spy) sightings() (seen sightings) {
	s.note(func() {
		seen = s.seen
		seen.ranks, seen.launchers = len(s.ranks), len(s.streams)
	})
	return seen
}

// atCopy has f called before the n'th device-to-device copy from now.
func (s *spy) atCopy(n int, f func()) {
	s.note(func() {
		s.onCopy = func() {
			if n--; n == 0 {
				f()
			}
		}
	})
}

func (s *spy) countMapping(p cuda.Ptr, sign int) {
	const unit = 2 << 20
	if a, found, _ := s.Lookup(p); found && a.Size != s.bounceBytes {
		s.note(func() {
			s.mapped += sign
			s.bytes += int64(sign * ((a.Size + unit - 1) / unit * unit))
			s.seen.peakEntries, s.seen.peakBytes = max(s.seen.peakEntries, s.mapped), max(s.seen.peakBytes, s.bytes)
		})
	}
}

func (s *spy) OpenMemory(c cuda.Context, h cuda.IPCHandle) (cuda.Ptr, error) {
	s.note(func() { s.seen.opens++ })
	p, err := s.Driver.OpenMemory(c, h)
	if err == nil {
		s.countMapping(p, 1)
	}
	return p, err
}

func (s *spy) CloseMemory(c cuda.Context, p cuda.Ptr) error {
	s.countMapping(p, -1)
	return s.Driver.CloseMemory(c, p)
}

func (s *spy) Copy(c cuda.Context, dst, src cuda.Ptr, bytes int, stream cuda.Stream) error {
	s.note(func() {
		if s.onCopy != nil {
			s.onCopy()
		}
	})
	return s.Driver.Copy(c, dst, src, bytes, stream)
}

func (s *spy) Launch(c cuda.Context, f cuda.Function, grid, block cuda.Dim, stream cuda.Stream, params []byte) error {
	s.note(func() { s.streams[stream] = true })
	return s.Driver.Launch(c, f, grid, block, stream, params)
}
