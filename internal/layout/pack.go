package layout

// Pack copies the bytes that l picks from span to the start of packed. It reads no gap.
func (l Layout) Pack(packed, span []byte) { l.shuttle(packed[:l.Size], span, true) }

// Unpack is the reverse of Pack. It neither reads nor writes a gap.
func (l Layout) Unpack(span, packed []byte) { l.shuttle(packed[:l.Size], span, false) }

// shuttle takes at each turn the whole runs that are left of a plane, or else part of a run.
func (l *Layout) shuttle(packed, span []byte, packing bool) {
	if !l.Strided() {
		l.Run, l.Rows = max(l.Size, 1), 1
	}
	at, within, row := 0, l.Skip%l.Run, l.Skip/l.Run%l.Rows
	for len(packed) > 0 {
		run, runs := l.Run, min(l.Rows-row, len(packed)/l.Run)
		if within > 0 || runs == 0 {
			run, runs = min(l.Run-within, len(packed)), 1
		}
		if packing {
			copyRuns(packed, run, span[at:], l.RowStride, run, runs)
		} else {
			copyRuns(span[at:], l.RowStride, packed, run, run, runs)
		}
		packed, at, within = packed[runs*run:], at+runs*l.RowStride-within, 0
		if row += runs; row == l.Rows {
			row, at = 0, at+l.PlaneStride-l.Rows*l.RowStride
		}
	}
}

// copyRuns has a loop for each common size of element, in which a run costs one
// load and one store, and not a call.
func copyRuns(dst []byte, dstStride int, src []byte, srcStride int, run, runs int) {
	switch d, s := 0, 0; run {
	case 4:
		for ; runs > 0; runs, d, s = runs-1, d+dstStride, s+srcStride {
			*(*[4]byte)(dst[d : d+4 : d+4]) = [4]byte(src[s : s+4 : s+4])
		}
	case 8:
		for ; runs > 0; runs, d, s = runs-1, d+dstStride, s+srcStride {
			*(*[8]byte)(dst[d : d+8 : d+8]) = [8]byte(src[s : s+8 : s+8])
		}
	case 16:
		for ; runs > 0; runs, d, s = runs-1, d+dstStride, s+srcStride {
			*(*[16]byte)(dst[d : d+16 : d+16]) = [16]byte(src[s : s+16 : s+16])
		}
	default:
		for ; runs > 0; runs, d, s = runs-1, d+dstStride, s+srcStride {
			copy(dst[d:d+run], src[s:s+run])
		}
	}
}
