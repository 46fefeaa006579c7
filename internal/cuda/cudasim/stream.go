package cudasim

import (
	"errors"
	"runtime"

	"github.com/gorun-hpc/gorun/internal/cuda"
)

// work is one item of a stream.
type work struct {
	uses []*region
	run  func() error // called without the lock; an error is a crash on the device
}

// stream counts its work from 0: items below finished have run, and those below
// wanted have been asked for.
type stream struct {
	process          *Process
	queue            []work // item number finished, and those after it
	finished, wanted int
	running          bool
}

// mark is a place in a stream. The zero mark is always reached.
type mark struct {
	stream *stream
	items  int
}

func (s *stream) tail() mark { return mark{s, s.finished + len(s.queue)} }

func (s *stream) enqueue(w work) mark {
	for _, r := range w.uses {
		r.queued++
	}
	s.queue = append(s.queue, w)
	return s.tail()
}

func (m mark) reached() bool { return m.stream == nil || m.stream.finished >= m.items }

// request starts the work before m, and reports whether it had already finished.
func (m mark) request() bool {
	if m.reached() {
		return true
	}
	s := m.stream
	s.wanted = max(s.wanted, m.items)
	if !s.running {
		s.running = true
		s.process.running++
		go s.drain()
	}
	return false
}

// await returns once the work before m has finished or been dropped.
func (m mark) await() error {
	p := m.stream.process
	for !m.request() {
		p.machine.progressed.Wait()
	}
	return p.failure
}

func (s *stream) drain() {
	p, m := s.process, s.process.machine
	m.mu.Lock()
	defer m.mu.Unlock()
	for s.finished < s.wanted {
		w := s.queue[0]
		w.checkAllocated(m)
		if p.failure == nil && w.run != nil {
			m.mu.Unlock()
			err := w.run()
			m.mu.Lock()
			if err != nil {
				p.crash(err)
			}
		}
		for _, r := range w.uses {
			r.queued--
		}
		s.queue[0] = work{}
		s.queue = s.queue[1:]
		s.finished++
		m.progressed.Broadcast()
	}
	s.running = false
	p.running--
}

func (w work) checkAllocated(m *Machine) {
	for _, r := range w.uses {
		if !r.allocated.reached() {
			_ = m.fault("%d bytes at %#x were used before their stream had allocated them", r.size, r.base)
		}
	}
}

func (p *Process) crash(cause error) {
	code, ok := errors.AsType[cuda.Code](p.machine.fault("crash on the device: %w", cause))
	if !ok {
		code = cuda.ErrLaunchFailed
	}
	if p.failure == nil {
		p.failure = code
	}
}

// poll is query for a caller that may be spinning on the answer, and so holding
// the core that the work needs.
func (p *Process) poll(name string, handle cuda.Context, place func(*context) (mark, error)) (bool, error) {
	reached, err := query(p, name, handle, func(c *context) (bool, error) {
		m, err := place(c)
		return err == nil && m.request(), err
	})
	if !reached {
		runtime.Gosched()
	}
	return reached, err
}

func (c *context) stream(handle cuda.Stream) (*stream, error) {
	if handle == cuda.LegacyStream {
		handle = 0
	}
	return find(c, c.streams, handle)
}

// tail returns the end of the work now queued on a stream.
func (c *context) tail(handle cuda.Stream) (mark, error) {
	s, err := c.stream(handle)
	if err != nil {
		return mark{}, err
	}
	return s.tail(), nil
}

func (c *context) enqueue(handle cuda.Stream, w work) (mark, error) {
	s, err := c.stream(handle)
	if err != nil {
		return mark{}, err
	}
	return s.enqueue(w), nil
}

// NewStream implements cuda.Streams.
func (p *Process) NewStream(handle cuda.Context) (cuda.Stream, error) {
	return query(p, "cuStreamCreate", handle, func(c *context) (cuda.Stream, error) {
		s := cuda.Stream(p.machine.newHandle())
		c.streams[s] = &stream{process: p}
		return s, nil
	})
}

// DestroyStream implements cuda.Streams. Work already queued still runs.
func (p *Process) DestroyStream(handle cuda.Context, s cuda.Stream) error {
	return p.call("cuStreamDestroy", handle, func(c *context) error {
		if s == 0 || s == cuda.LegacyStream {
			return cuda.ErrInvalidHandle
		}
		end, err := c.tail(s)
		end.request()
		delete(c.streams, s)
		return err
	})
}

// StreamContext implements cuda.Streams.
func (p *Process) StreamContext(handle cuda.Context, s cuda.Stream) (cuda.Context, error) {
	return query(p, "cuStreamGetCtx", handle, func(c *context) (cuda.Context, error) {
		for _, other := range p.contexts {
			if s != 0 && other.streams[s] != nil {
				return other.handle, nil
			}
		}
		_, err := c.stream(s)
		return handle, err
	})
}

// StreamIdle implements cuda.Streams.
func (p *Process) StreamIdle(handle cuda.Context, s cuda.Stream) (bool, error) {
	return p.poll("cuStreamQuery", handle, func(c *context) (mark, error) { return c.tail(s) })
}

// SyncStream implements cuda.Streams.
func (p *Process) SyncStream(handle cuda.Context, s cuda.Stream) error {
	return p.call("cuStreamSynchronize", handle, func(c *context) error {
		end, err := c.tail(s)
		if err != nil {
			return err
		}
		return end.await()
	})
}

// NewEvent implements cuda.Streams.
func (p *Process) NewEvent(handle cuda.Context) (cuda.Event, error) {
	return query(p, "cuEventCreate", handle, func(c *context) (cuda.Event, error) {
		e := cuda.Event(p.machine.newHandle())
		c.events[e] = mark{}
		return e, nil
	})
}

// DestroyEvent implements cuda.Streams.
func (p *Process) DestroyEvent(handle cuda.Context, e cuda.Event) error {
	return p.call("cuEventDestroy", handle, func(c *context) error {
		_, err := find(c, c.events, e)
		delete(c.events, e)
		return err
	})
}

// RecordEvent implements cuda.Streams.
func (p *Process) RecordEvent(handle cuda.Context, e cuda.Event, s cuda.Stream) error {
	return p.call("cuEventRecord", handle, func(c *context) error {
		_, err := find(c, c.events, e)
		if err == nil {
			c.events[e], err = c.enqueue(s, work{})
		}
		return err
	})
}

// WaitEvent implements cuda.Streams.
func (p *Process) WaitEvent(handle cuda.Context, s cuda.Stream, e cuda.Event) error {
	return p.call("cuStreamWaitEvent", handle, func(c *context) error {
		owner := c
		for _, other := range p.contexts {
			if _, ok := other.events[e]; ok {
				owner = other
			}
		}
		m, err := find(owner, owner.events, e)
		if err != nil || m.stream == nil {
			return err
		}
		_, err = c.enqueue(s, work{run: func() error {
			p.machine.mu.Lock()
			defer p.machine.mu.Unlock()
			_ = m.await() // a crash has been recorded where it happened
			return nil
		}})
		return err
	})
}

// EventDone implements cuda.Streams.
func (p *Process) EventDone(handle cuda.Context, e cuda.Event) (bool, error) {
	return p.poll("cuEventQuery", handle, func(c *context) (mark, error) { return find(c, c.events, e) })
}
