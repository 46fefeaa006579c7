package collective

import (
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/errs"
	"github.com/gorun-hpc/gorun/internal/layout"
	"github.com/gorun-hpc/gorun/transport"
)

// span returns the addresses between which b lies, in the one space that host and devices share.
func (b *Buffer) span() (lo, hi elem.Address) {
	span := b.data.Buffer
	if span.Strided() {
		span = span.Span()
	}
	lo = addressOf(span)
	return lo, lo + elem.Address(span.Len())
}

// addressOf returns where a buffer without gaps starts.
func addressOf(b transport.Buffer) elem.Address {
	if b.OnDevice() {
		return elem.Address(b.Device())
	}
	return elem.AddressOf(b.Host())
}

// overlaps reports whether b and other have a byte in common.
func (b *Buffer) overlaps(other *Buffer) bool {
	lo, hi := b.span()
	otherLo, otherHi := other.span()
	if max(lo, otherLo) >= min(hi, otherHi) {
		return false
	}
	return !b.data.Strided() && !other.data.Strided() || layout.Overlap(b.data.Layout(), other.data.Layout(), int(otherLo-lo))
}

// liesAt reports whether b is the bytes of whole that start at offset, in their order.
func (b *Buffer) liesAt(whole *Buffer, offset int) bool {
	end := offset + b.data.Len()
	if end > whole.data.Len() {
		return false
	}
	if !b.data.Strided() && !whole.data.Strided() {
		return addressOf(b.data.Buffer) == addressOf(whole.data.Buffer)+elem.Address(offset)
	}
	return b.offBy(whole, offset) == 0 && layout.Same(b.data.Layout(), whole.data.Layout().Sub(offset, end))
}

// offBy returns how far b starts from the byte of whole at offset.
func (b *Buffer) offBy(whole *Buffer, offset int) int {
	lo, _ := b.span()
	wholeLo, _ := whole.span()
	off := int(lo-wholeLo) - whole.data.Layout().Offset(offset)
	return max(off, -off)
}

// notInPlace returns the error for a block that overlaps whole, but does not lie at offset.
func notInPlace(block, whole *Buffer, offset int) error {
	if off := block.offBy(whole, offset); off != 0 {
		return errs.Invalidf("send and recv overlap, but are not in place: one is off by %d bytes", off)
	}
	return errs.Invalidf("send and recv overlap, but are not in place: they start together and have different gaps")
}
