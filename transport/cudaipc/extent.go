package cudaipc

import (
	"encoding/binary"

	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/layout"
	"github.com/gorun-hpc/gorun/internal/repack"
)

// Packs implements transport.Packer.
func (t *Transport) Packs() {}

// An extent is the bytes of a buffer, or some of them: the address of the first, and
// where the others lie. They are all in one allocation, so its mapping covers them.
type extent struct {
	address
	layout layout.Layout
}

// run returns the extent without gaps that starts at a.
func (a address) run(bytes int) extent { return extent{a, layout.Plain(bytes)} }

// part returns the given number of bytes, from byte at on.
func (e extent) part(at, bytes int) extent {
	return extent{e.plus(e.layout.Offset(at)), e.layout.Sub(at, at+bytes)}
}

func (e *extent) appendTo(b []byte) []byte { return appendLayout(e.address.appendTo(b), e.layout) }

const extentBytes = addressBytes + 6*8

func decodeExtent(owner int, b []byte) extent {
	return extent{decodeAddress(owner, b), decodeLayout(b[addressBytes:])}
}

func appendLayout(b []byte, l layout.Layout) []byte {
	for _, word := range [...]int{l.Size, l.Skip, l.Run, l.Rows, l.RowStride, l.PlaneStride} {
		b = binary.LittleEndian.AppendUint64(b, uint64(word))
	}
	return b
}

func decodeLayout(b []byte) layout.Layout {
	word := func(i int) int { return int(binary.LittleEndian.Uint64(b[8*i:])) }
	return layout.Layout{Size: word(0), Skip: word(1), Run: word(2), Rows: word(3), RowStride: word(4), PlaneStride: word(5)}
}

// at returns e as it is in this process, where it starts at first.
func (e *extent) at(first cuda.Ptr) repack.Side { return repack.Side{First: first, Layout: e.layout} }

// queueCopy puts a copy on the stream. If either side has gaps, the kernel has to be loaded.
func (t *Transport) queueCopy(dst, src repack.Side) error {
	switch {
	case dst == src:
		return nil
	case dst.Strided() || src.Strided():
		return t.repack.Copy(t.stream, dst, src)
	default:
		return t.device.Driver().Copy(t.device.Context(), dst.First, src.First, dst.Size, t.stream)
	}
}

// loadRepack runs off the progress path. A copy that needs the kernel meets any error again.
func (t *Transport) loadRepack() { _ = t.repack.Load() }
