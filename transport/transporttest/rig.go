package transporttest

import (
	"context"
	"runtime"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gorun-hpc/gorun/gpu"
	"github.com/gorun-hpc/gorun/internal/bootstrap"
	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/transport"
)

const (
	rigRanks = 3
	// never is how long the suite waits for what must happen.
	never = time.Minute
)

// A rig holds all ends of a transport, with no engine above them.
type rig struct {
	*testing.T
	network bool
	ends    [rigRanks]*end
	turn    sync.Mutex // stands for the engines' locks
}

// An end is one rank of a rig, and its transport.Env.
type end struct {
	bootstrap.Job
	rig       *rig
	transport transport.Transport
	device    *gpu.Device // nil in a rig for host buffers
	woken     chan struct{}
	closed    bool
}

func newRig(t *testing.T, s Subject, driver func() cuda.Driver) *rig {
	t.Helper()
	r := &rig{T: t, network: s.Network}
	var machines []int
	if s.Network {
		machines = []int{0, 1, 2}
	}
	group, ctx := errgroup.WithContext(context.Background())
	for rank, job := range bootstrap.Pretending(rigRanks, machines) {
		e := &end{Job: job, rig: r, woken: make(chan struct{}, 1)}
		r.ends[rank] = e
		if driver != nil {
			device, err := cuda.Open(driver(), 0)
			r.must(err)
			e.device = (*gpu.Device)(device)
		}
		group.Go(func() (err error) {
			e.transport, err = s.Factory(ctx, e)
			return err
		})
	}
	r.must(group.Wait())
	t.Cleanup(func() {
		for _, e := range r.ends {
			e.close()
		}
	})
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// until calls done as the engine would until it reports true.
func (r *rig) until(what string, done func() bool) {
	r.Helper()
	inTurn := func() bool {
		r.turn.Lock()
		defer r.turn.Unlock()
		return done()
	}
	for start := time.Now(); !inTurn(); runtime.Gosched() {
		if time.Since(start) > never {
			r.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (e *end) close() {
	if e.closed {
		return
	}
	e.closed = true
	if err := e.transport.Close(); err != nil {
		e.rig.Errorf("Close on rank %d: %v", e.Rank(), err)
	}
	e.rig.turn.Lock()
	defer e.rig.turn.Unlock()
	for _, other := range e.rig.ends {
		if l, ok := other.transport.(transport.Listener); ok && !other.closed {
			l.PeerLeft(e.Rank())
		}
	}
}

func (e *end) GPU() (*gpu.Device, error) {
	if e.device == nil {
		return nil, gpu.ErrNoGPU
	}
	return e.device, nil
}

func (e *end) Wake() {
	select {
	case e.woken <- struct{}{}:
	default:
	}
}

// Died is false, since the ends of a rig only close.
func (e *end) Died(int) bool { return false }

func (e *end) Notify(peer int, msg []byte) {
	e.rig.turn.Lock()
	defer e.rig.turn.Unlock()
	e.rig.ends[peer].transport.(transport.Listener).Notice(e.Rank(), msg)
}

// buffer returns a buffer in this end's kind of memory that holds content, and a
// function that reads it back.
func (e *end) buffer(content []byte) (transport.Buffer, func() []byte) {
	copied := append([]byte(nil), content...)
	if e.device == nil {
		return transport.HostBuffer(copied), func() []byte { return copied }
	}
	p, err := e.device.Alloc(len(content))
	e.rig.must(err)
	e.rig.Cleanup(func() { e.rig.must(e.device.Free(p)) })
	e.rig.must(gpu.Upload(e.device, p, content))
	return transport.DeviceBuffer(p, len(content)), func() []byte {
		e.rig.must(gpu.Download(e.device, copied, p))
		return copied
	}
}
