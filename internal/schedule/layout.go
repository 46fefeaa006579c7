package schedule

// A row is a slice of memory for each rank, in the order of the ranks.
type row struct {
	space Space
	base  int // where the first slice starts
	pitch int // from one slice to the next
	gap   int // bytes at the end of each pitch that are not part of the slice
	// If a stretch does not divide by ranks, extra elements are spread evenly.
	extra, width, ranks int
}

func (r *row) start(rank int) int {
	at := r.base + rank*r.pitch
	if r.extra != 0 {
		at += rank * r.extra / r.ranks * r.width
	}
	return at
}

func (r *row) slice(rank int) Span { return r.run(rank, rank+1) }

// run returns the slices of ranks [lo, hi). Unless that is one, the row must have no gaps.
func (r *row) run(lo, hi int) Span {
	return Span{Space: r.space, Lo: r.start(lo), Hi: r.start(hi) - r.gap}
}

// arc returns n slices from first on, of which the second span has those that wrap round.
func (r *row) arc(first, n int) [2]Span {
	end := min(first+n, r.ranks)
	return [2]Span{r.run(first, end), r.run(0, first+n-end)}
}

// stretch returns the segment's share of a buffer of one block.
func (b *builder) stretch(space Space) Span { return Span{Space: space, Lo: b.lo, Hi: b.hi} }

// scratch returns the ith span of Temp that is as long as the stretch.
func (b *builder) scratch(i int) Span {
	n := b.hi - b.lo
	return Span{Space: Temp, Lo: i * n, Hi: (i + 1) * n}
}

// part returns the segment's share of a part in a v form. It may be empty.
func (b *builder) part(space Space, i int) Span {
	lengths := b.Sends
	if space == Recv {
		lengths = b.Recvs
	}
	if i >= len(lengths) || lengths[i] <= b.lo {
		return Span{}
	}
	return Span{Space: space, Part: i, Lo: b.lo, Hi: min(b.hi, lengths[i])}
}

// blocks returns the segment's share of a buffer that has a block for each rank.
func (b *builder) blocks(space Space) row {
	return row{space: space, base: b.lo, pitch: b.block, gap: b.block - (b.hi - b.lo), ranks: b.Ranks}
}

// slots returns a row in Temp whose slices have n bytes each.
func (b *builder) slots(base, n int) row {
	return row{space: Temp, base: base, pitch: n, ranks: b.Ranks}
}

// cut divides s among the ranks, so that any two runs of as many slices differ by
// at most one element.
func (b *builder) cut(s Span) row {
	n := s.Len() / b.Width
	return row{space: s.Space, base: s.Lo, pitch: n / b.Ranks * b.Width, extra: n % b.Ranks, width: b.Width, ranks: b.Ranks}
}
