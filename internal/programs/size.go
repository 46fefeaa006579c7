package programs

import (
	"fmt"
	"math/bits"
	"slices"
)

// The library changes method at sizes in bytes that are powers of two, or such powers
// divided or multiplied by the number of ranks. Programs aim at all of them, from
// the 16 bytes of a short fold to the 8 MiB of half a bounce buffer, so they need
// no list of thresholds, and keep up when one is retuned.
const leastPower, greatestPower = 4, 23

// Steps that fill more bytes than cheap are rarer in proportion, up to a limit.
const (
	cheap      = 1 << 18
	mostFilled = 128 << 20
)

// count draws the length of a block, for a step that fills the given number of them.
func (g *generator) count(e *element, ranks, blocks int) int {
	if t := g.target; t != nil {
		return max(1<<t.power/e.size+t.off, 0)
	}
	for {
		size := 1 << (leastPower + g.IntN(greatestPower-leastPower+1))
		size = oneOf(g.Rand, size, size, size, size, size/ranks, size/ranks, size*ranks, g.IntN(size))
		count := max(size/e.size+g.IntN(3)-1, 1)
		if g.chance(25) {
			count = g.IntN(2)
		}
		if filled := count * e.size * blocks; filled <= mostFilled && g.IntN(filled+1) <= cheap {
			return count
		}
	}
}

// A target is a size that is one element short of a power of two, or at it, or one past.
type target struct{ power, off int }

func targetsUpTo(greatest int) (list []target) {
	for power := leastPower; power <= greatest; power++ {
		list = append(list, target{power, -1}, target{power, 0}, target{power, 1})
	}
	return list
}

func (t target) feature(what string) string {
	return fmt.Sprintf("%s of 2^%d%+d", what, t.power, t.off)
}

func noteSize(note func(string), what string, e *element, count int) {
	for off := -1; off <= 1; off++ {
		if size := uint((count - off) * e.size); bits.OnesCount(size) == 1 {
			note(target{bits.TrailingZeros(size), off}.feature(what))
		}
	}
}

// addSweep adds a message and a collective for each target, since chance seldom hits the large ones.
func (s *script) addSweep(greatest int) {
	for _, t := range targetsUpTo(greatest) {
		s.target = &t
		s.addWith(t.feature("message"))
		s.addWith(t.feature("collective"))
		s.add(s.world, s.landing(s.world, true))
	}
	s.target = nil
}

// addWith draws steps on the world until one has the feature, and adds that.
func (s *script) addWith(feature string) {
	for {
		draft := &script{generator: s.generator, held: slices.Clone(s.held[:1])}
		if draft.addAny(); featuresOf(draft.steps)[feature] {
			s.steps = append(s.steps, draft.steps...)
			return
		}
	}
}
