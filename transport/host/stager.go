package host

import "github.com/gorun-hpc/gorun/transport"

// Source implements transport.Stager.
func (s *Staging) Source(b transport.Buffer) (transport.Source, error) {
	if open, err := s.open(b.Strided()); !open {
		return nil, err
	}
	p, err := s.openPipe(forSending, &s.down, chunkBytes)
	if p == nil {
		return nil, err
	}
	return &source{pipe: p, buffer: b}, nil
}

type source struct {
	*pipe
	buffer  transport.Buffer
	fetched int // chunks asked for
	read    int // bytes discarded
}

func (s *source) Peek() ([]byte, error) {
	k, size := s.read/chunkBytes, s.buffer.Len()
	for ; s.fetched <= k+1 && s.fetched*chunkBytes < size; s.fetched++ {
		c, lo := s.chunk(s.fetched), s.fetched*chunkBytes
		if err := s.fetch(c, 0, s.buffer.Sub(lo, min(lo+chunkBytes, size))); err != nil {
			return nil, err
		}
		if err := s.mark(c); err != nil {
			return nil, err
		}
	}
	if landed, err := s.landed(s.chunk(k)); !landed {
		return nil, err
	}
	return s.chunk(k).bytes[s.read%chunkBytes : min(chunkBytes, size-k*chunkBytes)], nil
}

func (s *source) Discard(n int) { s.read += n }

// Sink implements transport.Stager.
func (s *Staging) Sink(b transport.Buffer) (transport.Sink, error) {
	if open, err := s.open(b.Strided()); !open {
		return nil, err
	}
	p, err := s.openPipe(forReceiving, &s.up, chunkBytes)
	if p == nil {
		return nil, err
	}
	return &sink{pipe: p, buffer: b}, nil
}

type sink struct {
	*pipe
	buffer transport.Buffer
	k      int // chunks handed to the GPU
	stored int // bytes in them
	held   int // bytes in the chunk being filled
}

func (s *sink) Put(p []byte) (bool, error) {
	c := s.chunk(s.k)
	if landed, err := s.landed(c); !landed {
		return false, err
	}
	s.held += copy(c.bytes[s.held:], p)
	end := s.stored + s.held
	if s.held+transport.MaxPayload <= chunkBytes && end < s.buffer.Len() {
		return true, nil // whatever comes next fits too
	}
	if err := s.store(c, 0, s.buffer.Sub(s.stored, end)); err != nil {
		return false, err
	}
	s.k, s.stored, s.held = s.k+1, end, 0
	return true, s.mark(c)
}

func (s *sink) Filled() (bool, error) {
	if s.stored < s.buffer.Len() {
		return false, nil
	}
	return s.drained()
}
