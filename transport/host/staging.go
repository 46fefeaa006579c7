package host

import (
	"context"
	"errors"

	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/errs"
	"github.com/gorun-hpc/gorun/internal/repack"
	"github.com/gorun-hpc/gorun/transport"
)

// Staging is a Stager and an Offload for device buffers. It passes them through
// a capped pool of pinned memory, with the GPU's copies overlapping the host's.
// It leaves the driver alone until it is given a buffer.
//
// It also runs collectives on strided host buffers, which it packs in the same pieces.
type Staging struct {
	env transport.Env

	pool     pool
	down, up cuda.Stream // a stream for each direction, so that the two overlap
	packer   packer

	spareScratch []*scratch
}

// NewStaging returns the factory of the staging transport, which pins at most
// pinnedBytes of host memory.
func NewStaging(pinnedBytes int64) transport.Factory {
	return func(_ context.Context, env transport.Env) (transport.Transport, error) {
		if pinnedBytes < MinPinnedBytes {
			return nil, errs.Invalidf("a pinned pool of %d bytes is below the %d that staging needs", pinnedBytes, MinPinnedBytes)
		}
		return &Staging{env: env, pool: pool{env: env, limit: pinnedBytes}}, nil
	}
}

// Name returns "staging".
func (s *Staging) Name() string { return "staging" }

// PinnedStats describes the pool. It may be called at any time.
func (s *Staging) PinnedStats() PinnedStats { return s.pool.stats() }

// Close implements transport.Transport.
func (s *Staging) Close() error {
	if s.pool.device == nil {
		return nil
	}
	err := errors.Join(s.packer.close(), s.pool.close())
	for _, stream := range []cuda.Stream{s.down, s.up} {
		if stream != 0 {
			err = errors.Join(err, s.pool.device.Driver().DestroyStream(s.pool.device.Context(), stream))
		}
	}
	return err
}

// open reports whether pipes can be opened yet. If not, Env.Wake will be called.
func (s *Staging) open(strided bool) (bool, error) {
	if s.pool.device == nil {
		gpu, err := s.env.GPU()
		if err != nil {
			return false, err
		}
		device := (*cuda.Device)(gpu)
		s.pool.open(device)
		s.packer = packer{env: s.env, device: device, kernel: repack.New(device)}
	}
	if strided {
		return s.packer.ready()
	}
	return true, nil
}

// openPipe returns a pipe on the stream at *stream, or nil if a message has to
// wait for a lane. A collective never waits: one of another group that has the
// lanes here may be waiting for them on a rank where this one has them. And only
// a collective may ask for more than chunkBytes in a chunk.
func (s *Staging) openPipe(u use, stream *cuda.Stream, bytesInChunk int) (_ *pipe, err error) {
	driver, context := s.pool.device.Driver(), s.pool.device.Context()
	if *stream == 0 {
		if *stream, err = driver.NewStream(context); err != nil {
			return nil, err
		}
	}
	var l *lane
	if bytesInChunk <= chunkBytes {
		l, err = s.pool.get(u)
	}
	if l == nil && err == nil && u == forCollectives {
		l, err = newPageableLane(s.pool.device, bytesInChunk)
	}
	if l == nil {
		return nil, err
	}
	return &pipe{staging: s, driver: driver, context: context, stream: *stream, lane: l}, nil
}

// A pipe is a lane with the stream that its copies run on. It is the ferry of device buffers.
type pipe struct {
	staging *Staging
	driver  cuda.Driver
	context cuda.Context
	stream  cuda.Stream
	lane    *lane
}

// chunk returns the chunk that the k'th piece of a buffer goes through.
func (p *pipe) chunk(k int) *chunk { return &p.lane.chunks[k%2] }

// fetch starts copying src to c at offset.
func (p *pipe) fetch(c *chunk, offset int, src transport.Buffer) error {
	c.inFlight = true
	if src.Strided() {
		return p.pack(c.bytes[offset:][:src.Len()], src)
	}
	return p.driver.CopyToPinned(p.context, c.bytes[offset:][:src.Len()], cuda.Ptr(src.Device()), p.stream)
}

// store starts copying c at offset to dst.
func (p *pipe) store(c *chunk, offset int, dst transport.Buffer) error {
	c.inFlight = true
	if dst.Strided() {
		return p.unpack(dst, c.bytes[offset:][:dst.Len()])
	}
	return p.driver.CopyFromPinned(p.context, cuda.Ptr(dst.Device()), c.bytes[offset:][:dst.Len()], p.stream)
}

// mark follows the last fetch or store for c.
func (p *pipe) mark(c *chunk) error { return p.driver.RecordEvent(p.context, c.event, p.stream) }

// landed reports whether the CPU may use c.
func (p *pipe) landed(c *chunk) (bool, error) {
	if !c.inFlight {
		return true, nil
	}
	done, err := p.driver.EventDone(p.context, c.event)
	c.inFlight = !done
	return done, err
}

// drained reports whether no copy is in flight.
func (p *pipe) drained() (bool, error) {
	if done, err := p.landed(p.chunk(0)); !done {
		return false, err
	}
	return p.landed(p.chunk(1))
}

// Close gives the lane back. Copies are in flight only after a failure.
func (p *pipe) Close() (err error) {
	if first, second := p.chunk(0), p.chunk(1); first.inFlight || second.inFlight {
		err = p.driver.SyncStream(p.context, p.stream)
		first.inFlight, second.inFlight = false, false
	}
	if !p.lane.pinned {
		return errors.Join(err, p.lane.free())
	}
	p.staging.pool.put(p.lane)
	return err
}
