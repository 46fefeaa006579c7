package cuda

import (
	"cmp"

	"github.com/gorun-hpc/gorun/internal/errs"
)

// Locate returns the allocation that holds all the bytes at p. Its error matches
// errs.ErrInvalid if a GPU that touched them could crash.
func Locate(m Memory, p Ptr, bytes int) (Allocation, error) {
	if bytes < 0 {
		return Allocation{}, errs.Invalidf("the size is %d bytes", bytes)
	}
	a, found, err := m.Lookup(p)
	if err != nil {
		return a, err
	}
	if !found {
		return a, errs.Invalidf("no device memory is allocated at %#x", p)
	}
	if room := a.Size - int(p-a.Base); bytes > room {
		return a, errs.Invalidf("%d bytes do not fit at %#x: its allocation ends after %d", bytes, p, room)
	}
	for piece := a; piece.BackedEnd < p+Ptr(bytes); {
		next := piece.BackedEnd
		if piece, found, err = m.Lookup(next); err != nil {
			return a, err
		}
		if !found {
			return a, errs.Invalidf("of the %d bytes at %#x, only the first %d are mapped", bytes, p, next-p)
		}
		if piece.Ordinal != a.Ordinal {
			return a, errs.Invalidf("the %d bytes at %#x are partly on GPU %d and partly on GPU %d", bytes, p, a.Ordinal, piece.Ordinal)
		}
	}
	return a, nil
}

// Owner returns the context that a was made in, or d's for memory that has none.
func (d *Device) Owner(a Allocation) Context { return cmp.Or(a.Context, d.context) }

// StreamContext returns the context in which to use a stream that the program
// names. If that is the legacy stream, it is taken to be owner's.
func (d *Device) StreamContext(owner Context, s Stream) (Context, error) {
	switch s {
	case 0, LegacyStream:
		return owner, nil
	case PerThreadStream:
		return 0, errs.Invalidf("the per-thread stream cannot be used, because goroutines move between threads: create a stream")
	default:
		return d.driver.StreamContext(owner, s)
	}
}
