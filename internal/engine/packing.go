package engine

import (
	"slices"

	"github.com/gorun-hpc/gorun/transport"
)

// This file gets strided host buffers into frames and out of them.

// A packing is where the payload of the next frame to one peer is put together.
type packing struct {
	bytes []byte
	// holder is the stream whose frame is in bytes and has found no room in the
	// link. Without it, every poll would pack that frame again.
	holder *transfer
}

// pack returns the bytes of b, which last until the next call.
func (p *packing) pack(b transport.Buffer) []byte {
	p.bytes, p.holder = slices.Grow(p.bytes[:0], b.Len())[:b.Len()], nil
	b.Layout().Pack(p.bytes, b.Span().Host())
	return p.bytes
}

// hold is pack for the next frame of t, which may be there already.
func (p *packing) hold(t *transfer, b transport.Buffer) []byte {
	if p.holder != t {
		p.pack(b)
		p.holder = t
	}
	return p.bytes
}

func (p *packing) heldAgainst(t *transfer) bool { return p.holder != nil && p.holder != t }

func (p *packing) release(t *transfer) {
	if p.holder == t {
		p.holder = nil
	}
}

// lastingPayload returns the bytes of a host buffer, for a frame that has to wait.
func (b *Buffer) lastingPayload() []byte {
	if b.Strided() {
		return new(packing).pack(b.Buffer)
	}
	return b.Host()
}

// unpack copies payload to the start of a host buffer.
func unpack(b transport.Buffer, payload []byte) {
	b.Layout().Sub(0, len(payload)).Unpack(b.Span().Host(), payload)
}
