// Package layout is the arithmetic of buffers with gaps. It counts in bytes, and
// knows nothing of elements or of kinds of memory.
package layout

// MaxSpan is more than any machine can address. Up to it, nothing here overflows.
const MaxSpan = 1 << 60

// Layout says where the bytes of a buffer lie, relative to the first of them.
//
// It is a stretch of an endless pattern: Rows runs, RowStride apart, make a plane,
// and planes are PlaneStride apart. A gap follows every run, so addresses rise.
type Layout struct {
	Size int // bytes in the buffer, gaps aside
	Skip int // bytes of the pattern that come before them, gaps aside

	Run                    int // bytes in a run; 0, like all but Size, if there are no gaps
	Rows                   int
	RowStride, PlaneStride int
}

// Plain returns the layout of size bytes without gaps.
func Plain(size int) Layout { return Layout{Size: size} }

// New returns the layout of a number of planes. Its counts are positive, and no run or
// plane reaches into the next. If there are several, planeStride is at least rows*rowStride.
func New(run, rows, rowStride, planes, planeStride int) Layout {
	size := run * rows * planes
	if rows == 1 || rowStride == run {
		run, rows, rowStride, planes = run*rows, planes, planeStride, 1
	} else if planeStride == rows*rowStride {
		rows, planes = rows*planes, 1
	}
	if rows == 1 || rowStride == run {
		return Plain(size)
	}
	if planes == 1 {
		planeStride = rows * rowStride
	}
	return Layout{Size: size, Run: run, Rows: rows, RowStride: rowStride, PlaneStride: planeStride}
}

// Strided reports whether l has gaps.
func (l Layout) Strided() bool { return l.Run != 0 }

// Offset returns how far byte i lies from byte 0.
func (l Layout) Offset(i int) int {
	if !l.Strided() {
		return i
	}
	return l.place(l.Skip+i) - l.place(l.Skip)
}

// Span returns the distance from the first byte to the end of the last.
func (l Layout) Span() int { return l.Offset(l.Size-1) + 1 }

// Sub returns the layout of bytes [lo, hi), which start at Offset(lo).
func (l Layout) Sub(lo, hi int) Layout {
	if !l.Strided() || (l.Skip+lo)%l.Run+hi-lo <= l.Run {
		return Plain(hi - lo)
	}
	l.Skip, l.Size = l.Skip+lo, hi-lo
	return l
}

// place returns how far byte i of the pattern lies from the pattern's start.
func (l *Layout) place(i int) int {
	if i < l.Run {
		return i
	}
	row := i / l.Run
	return row/l.Rows*l.PlaneStride + row%l.Rows*l.RowStride + i%l.Run
}

// Index is the inverse of l.Offset. l has gaps.
func Index(l *Layout, offset int) int {
	if offset == 0 {
		return 0
	}
	at := offset + l.place(l.Skip)
	plane, within := at/l.PlaneStride, at%l.PlaneStride
	return (plane*l.Rows+within/l.RowStride)*l.Run + within%l.RowStride - l.Skip
}
