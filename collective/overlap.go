package collective

import (
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/errs"
)

// span returns the addresses between which b lies, in the one space that host and devices share.
func (b *Buffer) span() (lo, hi elem.Address) {
	if b.data.OnDevice() {
		lo = elem.Address(b.data.Device())
	} else {
		lo = elem.AddressOf(b.data.Host())
	}
	return lo, lo + elem.Address(b.data.Len())
}

// overlaps reports whether b and other have a byte in common.
func (b *Buffer) overlaps(other *Buffer) bool {
	lo, hi := b.span()
	otherLo, otherHi := other.span()
	return max(lo, otherLo) < min(hi, otherHi)
}

// liesAt reports whether b is the bytes of whole that start at offset, in their order.
func (b *Buffer) liesAt(whole *Buffer, offset int) bool {
	lo, _ := b.span()
	wholeLo, _ := whole.span()
	return lo == wholeLo+elem.Address(offset) && offset+b.data.Len() <= whole.data.Len()
}

// notInPlace returns the error for a block that overlaps whole, but does not lie at offset.
func notInPlace(block, whole *Buffer, offset int) error {
	lo, _ := block.span()
	wholeLo, _ := whole.span()
	off := int(lo-wholeLo) - offset
	return errs.Invalidf("send and recv overlap, but are not in place: one is off by %d bytes", max(off, -off))
}
