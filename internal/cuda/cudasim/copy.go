package cudasim

import "github.com/gorun-hpc/gorun/internal/cuda"

// Copy implements cuda.Streams.
func (p *Process) Copy(handle cuda.Context, dst, src cuda.Ptr, bytes int, s cuda.Stream) error {
	return p.queueCopy("cuMemcpyDtoDAsync", handle, span{dst, bytes}, span{src, bytes}, s)
}

// CopyToPinned implements cuda.Streams.
func (p *Process) CopyToPinned(handle cuda.Context, dst []byte, src cuda.Ptr, s cuda.Stream) error {
	if p.pageable(dst) {
		return p.accessLater("cuMemcpyDtoHAsync", handle, s, func(memory [][]byte) { copy(dst, memory[0]) }, span{src, len(dst)})
	}
	return p.queueCopy("cuMemcpyDtoHAsync", handle, spanOf(dst), span{src, len(dst)}, s)
}

// CopyFromPinned implements cuda.Streams.
func (p *Process) CopyFromPinned(handle cuda.Context, dst cuda.Ptr, src []byte, s cuda.Stream) error {
	if p.pageable(src) {
		return p.accessLater("cuMemcpyHtoDAsync", handle, s, func(memory [][]byte) { copy(memory[0], src) }, span{dst, len(src)})
	}
	return p.queueCopy("cuMemcpyHtoDAsync", handle, span{dst, len(src)}, spanOf(src), s)
}

// pageable reports whether b starts outside pinned memory. The real driver may
// finish a copy of such memory before it returns, but does not promise to.
func (p *Process) pageable(b []byte) bool {
	p.machine.mu.Lock()
	defer p.machine.mu.Unlock()
	_, pinned := p.regions.containing(spanOf(b).base)
	return !pinned
}

func (p *Process) queueCopy(name string, handle cuda.Context, dst, src span, s cuda.Stream) error {
	return p.call(name, handle, func(c *context) error {
		if dst != src && dst.overlaps(src) {
			_ = p.machine.fault("a copy of %d bytes from %#x to %#x overlaps itself", src.size, src.base, dst.base)
		}
		_, err := c.access(s, func(memory [][]byte) { copy(memory[0], memory[1]) }, dst, src)
		return err
	})
}

// Fill implements cuda.Streams.
func (p *Process) Fill(handle cuda.Context, dst cuda.Ptr, value byte, bytes int, s cuda.Stream) error {
	return p.accessLater("cuMemsetD8Async", handle, s, func(memory [][]byte) { fill(memory[0], value) }, span{dst, bytes})
}

func (p *Process) accessLater(name string, handle cuda.Context, s cuda.Stream, use func([][]byte), target span) error {
	return p.call(name, handle, func(c *context) error {
		_, err := c.access(s, use, target)
		return err
	})
}

// Upload implements cuda.Streams.
func (p *Process) Upload(handle cuda.Context, dst cuda.Ptr, src []byte) error {
	return p.accessNow("cuMemcpyHtoD", handle, func(memory [][]byte) { copy(memory[0], src) }, span{dst, len(src)})
}

// Download implements cuda.Streams.
func (p *Process) Download(handle cuda.Context, dst []byte, src cuda.Ptr) error {
	return p.accessNow("cuMemcpyDtoH", handle, func(memory [][]byte) { copy(dst, memory[0]) }, span{src, len(dst)})
}

func (p *Process) accessNow(name string, handle cuda.Context, use func([][]byte), target span) error {
	return p.call(name, handle, func(c *context) error {
		done, err := c.access(0, use, target)
		if err != nil {
			return err
		}
		return done.await()
	})
}

// access queues a call of use with the bytes of ranges, which are equally long.
func (c *context) access(s cuda.Stream, use func([][]byte), ranges ...span) (mark, error) {
	if ranges[0].size == 0 {
		return c.tail(s)
	}
	var uses []*region
	var memory [][]byte
	for _, at := range ranges {
		r, bytes, ok := c.process.resolve(at)
		if !ok {
			return mark{}, c.process.machine.fault("%w: %d bytes at %#x are not inside one allocation, mapping or pinned block",
				cuda.ErrInvalidValue, at.size, at.base)
		}
		uses, memory = append(uses, r), append(memory, bytes)
	}
	return c.enqueue(s, work{uses, func() error { use(memory); return nil }})
}
