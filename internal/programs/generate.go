package programs

import (
	"math/rand/v2"
	"slices"
)

// A generator draws a program.
type generator struct {
	*rand.Rand
	traits        Traits
	world         *group
	steps, groups int // so far
	tags          map[*group]int
	target        *target // if set, the size of every block
}

// A script is the steps of one thread, as they are being drawn.
type script struct {
	*generator
	steps []step
	held  []holding
}

// A holding is a group that a script may use.
type holding struct {
	*group
	collectives bool // no other thread calls any on it
	allTags     bool // no other thread uses it at all
	owned       bool // the script has to close it
}

// Generate returns the program with the given seed.
func Generate(seed uint64, traits Traits) *Program {
	world := &group{size: 1 + int(seed%uint64(traits.MaxRanks))}
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 0)), traits: traits, world: world, tags: map[*group]int{}}
	s := &script{generator: g, held: []holding{{group: world, collectives: true, allTags: true}}}
	// A step costs more with more ranks.
	for g.steps < traits.Steps*8/(4+max(world.size, 4)) {
		if g.chance(30) {
			s.addFork()
		} else {
			s.addAny()
		}
	}
	if world.size > 1 {
		s.addSweep(traits.Sweep)
	}
	return &Program{Seed: seed, Ranks: world.size, traits: traits, world: world, steps: s.end()}
}

func (s *script) add(on *group, a action) {
	s.generator.steps++
	s.steps = append(s.steps, step{s.generator.steps, on, a})
}

func (s *script) addAny() {
	h := s.choose()
	switch n := s.IntN(40); {
	case n < 5:
		s.add(s.world, s.landing(s.world, true))
	case n < 6 && h.size > 1:
		s.add(h.group, s.withdrawal(h.group))
	case n < 14 || !h.collectives:
		s.addExchange(h)
	case n < 16 && len(s.held) < 6:
		s.held = append(s.held, s.addSplit(h.group)...)
	case n < 19 && h.owned:
		s.addClose(h)
	case n >= 38 && h.size > 1:
		s.add(h.group, s.mismatch(h.group))
		fallthrough // to show that the Comm still works
	default:
		s.add(h.group, s.call(h.group))
	}
}

// choose favours large groups.
func (s *script) choose() holding {
	a, b := oneOf(s.Rand, s.held...), oneOf(s.Rand, s.held...)
	if a.size < b.size {
		return b
	}
	return a
}

func (s *script) end() []step {
	s.add(s.world, s.landing(s.world, true))
	for _, h := range slices.Clone(s.held) {
		if h.owned {
			s.addClose(h)
		}
	}
	return s.steps
}

// newTag returns a tag that on has not seen, though other groups may have.
func (g *generator) newTag(on *group) int {
	n := g.tags[on]
	g.tags[on]++
	if n%3 == 1 {
		return 1<<31 - n
	}
	return n
}

// chance is true once in n times.
func (g *generator) chance(n int) bool { return g.IntN(n) == 0 }

func oneOf[T any](random *rand.Rand, options ...T) T { return options[random.IntN(len(options))] }

// oneThat draws among the options that pass a test, of which there must be one.
func oneThat[T any](random *rand.Rand, options []T, passes func(T) bool) T {
	for {
		if option := oneOf(random, options...); passes(option) {
			return option
		}
	}
}

func times[T any](n int, item func(int) T) []T {
	items := make([]T, n)
	for i := range items {
		items[i] = item(i)
	}
	return items
}
