package layout

import "math/bits"

// Overlap reports whether a and b have a byte in common, when b starts distance
// bytes after a. Neither is empty.
//
// Where their spans meet, each is simply its endless pattern, and the two patterns
// repeat together. So one joint period of planes is enough to look at, and where two
// planes meet, one joint period of rows. With equal strides that is a step or two.
func Overlap(a, b Layout, distance int) bool {
	if distance < 0 {
		a, b, distance = b, a, -distance
	}
	// Addresses count from the start of b.
	end := min(a.Span()-distance, b.Span())
	p, q := newPattern(a, -distance), newPattern(b, 0)
	return meet(p.planes, q.planes, 0, min(end, jointPeriod(p.period, q.period)), func(pPlane, qPlane, lo, hi int) bool {
		p.rows.start, q.rows.start = pPlane, qPlane
		hi = min(hi, lo+jointPeriod(p.rows.stride, q.rows.stride))
		return meet(p.rows, q.rows, lo, hi, func(_, _, _, _ int) bool { return true })
	})
}

// A comb is teeth of one width that go on for ever.
type comb struct{ start, width, stride int }

// tooth returns the start of the first tooth that ends after at.
func (c comb) tooth(at int) int {
	within := (at - c.start) % c.stride
	if within < c.width {
		return at - within
	}
	return at - within + c.stride
}

// meet reports whether found holds for any stretch of [lo, hi) that lies in a tooth of
// both combs. It is given the starts of those teeth, and the stretch.
func meet(a, b comb, lo, hi int, found func(aTooth, bTooth, lo, hi int) bool) bool {
	for lo < hi {
		aTooth, bTooth := a.tooth(lo), b.tooth(lo)
		from, to := max(lo, aTooth, bTooth), min(hi, aTooth+a.width, bTooth+b.width)
		if from < to && found(aTooth, bTooth, from, to) {
			return true
		}
		lo = max(from, to)
	}
	return false
}

// A pattern is a comb of planes, each of which is a comb of rows.
type pattern struct {
	planes, rows comb
	period       int
}

// newPattern returns that of a layout whose first byte is at first.
func newPattern(l Layout, first int) pattern {
	if !l.Strided() {
		solid := comb{first, l.Size, l.Size}
		return pattern{solid, solid, l.Size}
	}
	start := first - l.place(l.Skip)
	p := pattern{comb{start, l.Rows * l.RowStride, l.PlaneStride}, comb{start, l.Run, l.RowStride}, l.PlaneStride}
	if p.planes.width == p.planes.stride {
		p.period = l.RowStride
	}
	return p
}

// jointPeriod returns the least common multiple, but at most MaxSpan.
func jointPeriod(a, b int) int {
	divisor := a
	for rest := b; rest != 0; {
		divisor, rest = rest, divisor%rest
	}
	if high, low := bits.Mul64(uint64(a/divisor), uint64(b)); high == 0 {
		return int(min(low, MaxSpan))
	}
	return MaxSpan
}

// Same reports whether a and b put every byte at the same offset. Their fields may
// still differ, as between a plane of a box and the same rows picked by themselves.
func Same(a, b Layout) bool {
	return a.Size == b.Size && a.breaksLike(b) && b.breaksLike(a)
}

// breaksLike reports whether other agrees with l on both sides of the gaps after
// l's first two runs and first two planes, from which all its other gaps follow.
func (l *Layout) breaksLike(other Layout) bool {
	if !l.Strided() {
		return true
	}
	for _, unit := range [...]int{l.Run, l.Run * l.Rows} {
		first := unit - l.Skip%unit
		for _, i := range [...]int{first, first + unit} {
			if i < l.Size && (l.Offset(i-1) != other.Offset(i-1) || l.Offset(i) != other.Offset(i)) {
				return false
			}
		}
	}
	return true
}
