// Package cudaipc moves device buffers between the ranks of one machine without
// going through the host, and reduces them in its own kernels.
//
// A rank reaches a peer's buffer by mapping the allocation it lies in. Mappings
// are kept in a bounded cache (lease.go), and the owner has them closed before it
// frees the memory (exports.go). What cannot be mapped goes through a fixed bounce
// buffer (bounce.go), and failing that is declined with the reason (verdict.go).
// A strided message is copied by a kernel, straight from one layout to the other
// (extent.go), and a strided collective goes through the bounce buffer.
//
// A GPU takes about 140 µs to switch between processes, so of the ranks that
// share one, the lower end of a message copies it, and in a collective only the
// lowest queues work: it is their driver.
package cudaipc

import (
	"context"
	"errors"
	"math"
	"sync"
	"sync/atomic"

	"github.com/gorun-hpc/gorun/internal/config"
	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/errs"
	"github.com/gorun-hpc/gorun/internal/repack"
	"github.com/gorun-hpc/gorun/ipccache"
	"github.com/gorun-hpc/gorun/transport"
	"github.com/gorun-hpc/gorun/transport/cudaipc/internal/kernels"
)

// Transport is a Mover and an Offload for device buffers. It leaves the driver
// alone until it is given one.
type Transport struct {
	env        transport.Env
	rank       int
	limits     ipccache.Limits
	gpuPerRank bool

	// Set once by open. The cache comes last, for other goroutines to test.
	device  *cuda.Device
	process cuda.ProcessID
	stream  cuda.Stream
	repack  *repack.Kernel
	// The peers' bounce buffers live as long as the peers do, so mapping them pins
	// nothing, and they are outside the bounds of the cache.
	bounceMappings *mappings
	cache          atomic.Pointer[mappings]

	kernels     func() (*kernels.Set, error) // loads them on the first call
	loaded      atomic.Bool                  // that call has returned
	spareEvents []cuda.Event
	drivenPeers map[int]bool // those known to leave all copying to this rank

	exports     exports
	revocations atomic.Int64
	outbox      backlog[letter]

	bounce     bounce
	lastTicket ticket
	replies    map[ticket]*reply // that this rank waits for
	orders     backlog[order]    // that peers wait for
	copying    sync.Mutex        // held while their copies are on the GPU

	mu       sync.Mutex
	bars     map[int]verdict // by peer
	closed   bool
	closeErr error // from closing mappings
	stop     chan struct{}
	routines sync.WaitGroup
}

// Options configures [New].
type Options struct {
	// Cache bounds the mappings that a rank holds. Negative Bytes stand for an
	// eighth of its device's memory.
	Cache ipccache.Limits
	// BounceBytes is the size of the buffer that carries what cannot be mapped:
	// at least 2 MiB, or 0 for none.
	BounceBytes int64
	// PretendGPUPerRank treats ranks that share a GPU as if each had its own. All ranks must agree.
	PretendGPUPerRank bool
}

// New returns the transport's factory.
func New(options Options) transport.Factory {
	return func(_ context.Context, env transport.Env) (transport.Transport, error) {
		if options.BounceBytes != 0 && options.BounceBytes < config.MinBounceBytes {
			return nil, errs.Invalidf("a bounce buffer of %d bytes is below the smallest, %d", options.BounceBytes, config.MinBounceBytes)
		}
		t := &Transport{
			env: env, rank: env.Rank(), limits: options.Cache, gpuPerRank: options.PretendGPUPerRank,
			drivenPeers: map[int]bool{}, replies: map[ticket]*reply{}, bars: map[int]verdict{}, stop: make(chan struct{}),
		}
		t.bounce.transport, t.bounce.bytes = t, int(options.BounceBytes)
		t.exports.init(t.post)
		return t, nil
	}
}

// Name returns "cudaipc".
func (t *Transport) Name() string { return "cudaipc" }

func (t *Transport) open() error {
	if t.device != nil {
		return nil
	}
	gpu, err := t.env.GPU()
	if err != nil {
		return err
	}
	device := (*cuda.Device)(gpu)
	if t.limits.Bytes < 0 {
		_, total, err := gpu.MemInfo()
		if err != nil {
			return err
		}
		t.limits.Bytes = total / 8
	}
	if t.stream, err = device.Driver().NewStream(device.Context()); err != nil {
		return err
	}
	t.device, t.process, t.repack = device, device.Process(), repack.New(device)
	t.kernels = sync.OnceValues(func() (*kernels.Set, error) {
		defer t.loaded.Store(true)
		return kernels.Load(device)
	})
	t.bounceMappings = ipccache.New(ipccache.Limits{Entries: t.env.Size(), Bytes: math.MaxInt64}, t.closeMapping)
	t.cache.Store(ipccache.New(t.limits, t.closeMapping))
	device.AddHolder((*holder)(t))
	t.spawn(func() { t.exports.sweep(device.Driver(), t.stop) })
	return nil
}

// spawn runs f off the progress path, unless the transport has closed.
func (t *Transport) spawn(f func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.closed {
		t.routines.Go(f)
	}
}

// Close closes this rank's mappings and waits for the peers to close theirs of
// its memory, which the program may then free.
func (t *Transport) Close() error {
	if cache := t.cache.Load(); cache != nil {
		cache.Drop(everyMapping)
		t.bounceMappings.Drop(everyMapping)
	}
	t.exports.unshare(t.exports.all()...)

	t.mu.Lock()
	t.closed = true
	t.mu.Unlock()
	close(t.stop)
	t.routines.Wait()
	if t.device == nil {
		return nil
	}

	t.device.RemoveHolder((*holder)(t))
	driver, context := t.device.Driver(), t.device.Context()
	err := errors.Join(t.closeErr, t.bounce.free(), t.repack.Close(), driver.DestroyStream(context, t.stream))
	for _, event := range t.spareEvents {
		err = errors.Join(err, driver.DestroyEvent(context, event))
	}
	if t.loaded.Load() {
		if set, loadErr := t.kernels(); loadErr == nil {
			err = errors.Join(err, set.Close())
		}
	}
	return err
}
