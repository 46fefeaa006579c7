package schedule

import (
	"math"
	"math/bits"
	"slices"

	"github.com/gorun-hpc/gorun/transport"
)

// A segment deals with the same stretch of every block. In a direct Alltoall or
// Alltoallv it also deals with only one window of peers.

func (t *tuning) segments(p *Problem) int {
	a := t.choose(p)
	switch {
	case !varies(p.Kind):
		return ceilDiv(p.Count, t.stride(p, a)) * t.turns(p, a)
	case cutsParts(p):
		longest := max(slices.Max(p.Sends), slices.Max(p.Recvs))
		return ceilDiv(longest, t.stride(p, a)*p.Width) * t.turns(p, a)
	}
	return t.turns(p, a)
}

// turns returns how many segments share a stretch.
func (t *tuning) turns(p *Problem, a algorithm) int {
	if swaps(p.Kind) && a == direct {
		return ceilDiv(p.Ranks, t.window)
	}
	return 1
}

func (t *tuning) build(s *Schedule, p *Problem, k int) {
	s.Steps, s.Temp = s.Steps[:0], 0
	s.sends, s.recvs, s.folds, s.srcs = s.sends[:0], s.recvs[:0], s.folds[:0], s.srcs[:0]

	a := t.choose(p)
	stride, turns := t.stride(p, a)*p.Width, t.turns(p, a)
	b := builder{Problem: p, out: s, window: t.window, block: p.Count * p.Width, lo: k / turns * stride, turn: k % turns}
	switch {
	case !varies(p.Kind):
		b.hi = b.lo + min(stride, b.block-b.lo)
	case cutsParts(p):
		b.hi = b.lo + stride
	default:
		b.hi = math.MaxInt
	}
	switch a {
	case tree:
		b.tree()
	case doubling:
		b.doubling()
	case circulant:
		b.circulant()
	case gathered:
		b.gathered()
	case bruck:
		b.bruck()
	case direct:
		b.direct()
	}
}

func scans(k transport.Kind) bool { return k == transport.Scan || k == transport.Exscan }

func swaps(k transport.Kind) bool { return k == transport.Alltoall || k == transport.Alltoallv }

// varies reports whether k is a v form.
func varies(k transport.Kind) bool { return transport.Scatterv <= k && k <= transport.Alltoallv }

// cutsParts reports whether the parts of a v form travel in pieces.
func cutsParts(p *Problem) bool { return p.Kind == transport.Alltoallv && p.Swaps }

// rounds returns lg p, rounded up.
func rounds(p int) int { return bits.Len(uint(p - 1)) }

func ceilDiv(a, b int) int { return (a + b - 1) / b }
