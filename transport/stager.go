package transport

// Stager passes device buffers through host memory a chunk at a time, so that
// any Link can carry them. Source and Sink return nil and no error while all
// staging memory is in use, or if [Env.Wake] will tell when to ask again; open
// Sources never keep a Sink from opening, nor the reverse.
type Stager interface {
	Transport
	Source(b Buffer) (Source, error)
	Sink(b Buffer) (Sink, error)
}

// Source reads a device buffer from start to end.
type Source interface {
	// Peek returns some of the next bytes, or none while the GPU is fetching them.
	Peek() ([]byte, error)
	// Discard moves past n of the bytes that Peek returned.
	Discard(n int)
	// Close returns once the GPU has stopped reading the buffer.
	Close() error
}

// Sink fills a device buffer from start to end.
type Sink interface {
	// Put takes all of p, which is at most [MaxPayload] bytes long, or none of
	// it while the GPU is storing earlier bytes.
	Put(p []byte) (bool, error)
	// Filled reports whether every byte of the buffer is on the device.
	Filled() (bool, error)
	// Close returns once the GPU has stopped writing the buffer.
	Close() error
}
