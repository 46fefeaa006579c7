package host

import "github.com/gorun-hpc/gorun/transport"

// A scratch is the ferry of host buffers. The CPU packs and unpacks, so nothing is
// ever in flight.
type scratch struct {
	staging *Staging
	bytes   int // in a chunk
	chunks  [2]chunk
}

// openScratch returns a scratch with chunks of the given size.
func (s *Staging) openScratch(bytes int) *scratch {
	last := len(s.spareScratch) - 1
	if last < 0 {
		return &scratch{staging: s, bytes: bytes}
	}
	f := s.spareScratch[last]
	f.bytes, s.spareScratch = bytes, s.spareScratch[:last]
	return f
}

func (f *scratch) chunk(k int) *chunk {
	c := &f.chunks[k%2]
	if len(c.bytes) < f.bytes {
		c.bytes = make([]byte, f.bytes)
	}
	return c
}

func (f *scratch) fetch(c *chunk, offset int, src transport.Buffer) error {
	src.Layout().Pack(c.bytes[offset:], src.Span().Host())
	return nil
}

func (f *scratch) store(c *chunk, offset int, dst transport.Buffer) error {
	dst.Layout().Unpack(dst.Span().Host(), c.bytes[offset:])
	return nil
}

func (f *scratch) mark(*chunk) error { return nil }

func (f *scratch) landed(*chunk) (bool, error) { return true, nil }

func (f *scratch) drained() (bool, error) { return true, nil }

// Close keeps as much as one ordinary collective needs for the next.
func (f *scratch) Close() error {
	if s := f.staging; len(s.spareScratch) < collectiveLanes && f.bytes <= chunkBytes {
		s.spareScratch = append(s.spareScratch, f)
	}
	return nil
}
