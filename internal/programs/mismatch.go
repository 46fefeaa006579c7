package programs

import (
	"fmt"
	"slices"

	"github.com/gorun-hpc/gorun/collective"
)

// A mismatch is a collective in which one rank makes another call than the rest.
type mismatch struct {
	usual, odd *call
	rank       int
	fault      fault
}

type fault string

const (
	wrongKind   fault = "a mismatched collective"
	wrongCount  fault = "a mismatched count"
	wrongType   fault = "a mismatched type"
	wrongOp     fault = "a mismatched op"
	wrongRoot   fault = "a mismatched root"
	wrongMemory fault = "a mismatched kind of memory"
	invalidRoot fault = "an invalid root"
)

var faults = []fault{wrongKind, wrongCount, wrongType, wrongOp, wrongRoot, wrongMemory, invalidRoot}

func (g *generator) mismatch(on *group) *mismatch {
	m := &mismatch{rank: g.IntN(on.size), fault: oneThat(g.Rand, faults, func(f fault) bool { return f != wrongMemory || g.traits.GPU })}
	for m.odd == nil {
		m.usual = g.callOf(oneOf(g.Rand, kinds...), on.size, g.traits.GPU && !g.chance(4), 1)
		m.odd = g.spoil(*m.usual, m.rank, m.fault)
	}
	return m
}

// spoil returns c with the fault, or nil if it cannot have that one.
func (g *generator) spoil(c call, rank int, f fault) *call {
	ranks := len(c.counts)
	other := (rank + 1 + g.IntN(ranks-1)) % ranks
	from, to := other, rank
	if !c.flows(from, to, c.root) {
		from, to = rank, other
	}
	moves := c.flows(from, to, c.root) && c.counts[from][to] > 0
	switch e, op := oneOf(g.Rand, elements...), oneOf(g.Rand, operators...); {
	case f == wrongKind:
		return g.callOf(oneThat(g.Rand, kinds, func(k *kind) bool { return k != c.kind }), ranks, c.device, 0)
	case f == wrongCount && moves:
		c.counts = times(ranks, func(i int) []int {
			row := slices.Clone(c.counts[i])
			for j := range row {
				if !c.is(uneven) || i == from && (j == to || !c.is(scatters)) {
					row[j]++
				}
			}
			return row
		})
	case f == wrongType && moves && e.differsFrom(c.element) && (c.op == nil || c.op.fits(e)):
		c.element = e
	case f == wrongOp && c.op != nil && op.builtIn != c.op.builtIn && op.fits(c.element):
		c.op = op
	case f == wrongRoot && c.is(rooted):
		c.root = (c.root + 1) % ranks
	case f == wrongMemory && moves:
		c.device = !c.device
		c.choices = g.choices(&c, c.counts[from][to])
	case f == invalidRoot && c.is(rooted):
	default:
		return nil
	}
	return &c
}

// differsFrom reports whether mistaking e for other is an error, and of about the same size.
func (e *element) differsFrom(other *element) bool {
	return (e.class != other.class || e.size != other.size) && e != byteElement && other != byteElement && e.size <= 4*other.size
}

func (m *mismatch) String() string {
	return fmt.Sprintf("%v, except that rank %d has %s: %v", m.usual, m.rank, m.fault, m.odd)
}

func (m *mismatch) features(note func(string)) { note(string(m.fault)) }

func (m *mismatch) perform(as member) error {
	switch {
	case as.rank != m.rank:
		return m.usual.join(as, m.usual.root, collective.ErrMismatch)
	case m.fault == invalidRoot:
		return m.odd.join(as, as.comm.Size(), collective.ErrInvalid)
	default:
		return m.odd.join(as, m.odd.root, collective.ErrMismatch)
	}
}
