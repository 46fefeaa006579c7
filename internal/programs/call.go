package programs

import (
	"fmt"
	"slices"
)

// A call is a collective.
type call struct {
	*kind
	values
	root    int
	device  bool
	counts  [][]int // of the block from each rank to each, if one flows
	choices []choice
}

// A choice is what a rank decides for itself in a call.
type choice struct {
	blocking   bool
	inPlace    bool // if its lengths allow it
	send, recv place
	order      []int // in which a v form's parts lie, with room between them; nil for Buffer.Parts
}

func (g *generator) call(on *group) *call {
	return g.callOf(oneOf(g.Rand, kinds...), on.size, g.traits.GPU && !g.chance(6), 0)
}

func (g *generator) callOf(k *kind, ranks int, device bool, leastCount int) *call {
	c := &call{kind: k, values: values{element: oneOf(g.Rand, elements...), seed: g.Uint64()}, device: device}
	if k.is(rooted) {
		c.root = g.IntN(ranks)
	}
	blocks := 2 * ranks
	if !k.is(rooted) && (k.is(scatters) || !k.is(reduces)) {
		blocks = ranks * (ranks + 1)
	}
	if k.is(reduces) {
		scalesExactly := g.traits.Rounding > Prescaled || ranks&(ranks-1) == 0
		c.op = oneThat(g.Rand, operators, func(o *operator) bool { return o != avg || scalesExactly })
		c.element = oneThat(g.Rand, elements, c.op.fits)
		c.exact = g.traits.Rounding < RankOrder || c.op == rounding && g.traits.Rounding < Reproducible
		if c.op.bytewise {
			blocks *= 8 // it is slow
		}
	}
	count := max(g.count(c.element, ranks, blocks), leastCount)
	c.counts = times(ranks, func(int) []int { return slices.Repeat([]int{count}, ranks) })
	if k.is(uneven) {
		g.vary(c, count)
	}
	c.choices = g.choices(c, count)
	return c
}

// vary shortens some blocks of a v form.
func (g *generator) vary(c *call, most int) {
	symmetric, sparse := g.chance(2), g.chance(4)
	for from, row := range c.counts {
		for to := range row {
			switch {
			case !c.is(scatters) && to > 0:
				row[to] = row[0]
			case c.is(scatters) && symmetric && to < from:
				row[to] = c.counts[to][from]
			case sparse && g.chance(2):
				row[to] = 0
			case g.chance(2):
				row[to] = g.IntN(most + 1)
			}
		}
	}
}

func (g *generator) choices(c *call, count int) []choice {
	palette, blocking, inPlace := g.palette(c.device), g.IntN(3), g.IntN(3) // on none, some or all
	return times(len(c.counts), func(int) choice {
		ch := choice{blocking: blocking > g.IntN(2), inPlace: inPlace > g.IntN(2), send: g.place(palette, count), recv: g.place(palette, count)}
		if c.is(uneven) && g.chance(2) {
			ch.order = g.Perm(len(c.counts))
		}
		return ch
	})
}

func (c *call) String() string {
	s := fmt.Sprintf("%s of %d %v", c.name, c.counts[0][0], c.element)
	if c.is(uneven) {
		s = fmt.Sprintf("%s of %v %v", c.name, c.counts, c.element)
	}
	if c.is(reduces) {
		s += " by " + c.op.name
	}
	return fmt.Sprintf("%s, root %d, with {blocking inPlace send recv order} %v", s, c.root, c.choices)
}

func (ch choice) String() string {
	return fmt.Sprint("{", ch.blocking, ch.inPlace, ch.send, ch.recv, ch.order, "}")
}

func (c *call) features(note func(string)) {
	for rank, ch := range c.choices {
		note(fmt.Sprintf("%s, blocking %t", c.name, ch.blocking))
		if c.kind != barrier {
			ch.send.features(note)
		}
		if c.inPlace(rank) {
			note(c.name + " in place")
		}
	}
	if c.is(reduces) {
		note(c.op.name)
		note(fmt.Sprint("reduction of ", c.element))
	}
	if c.kind != barrier && !c.is(uneven) && len(c.counts) > 1 {
		noteSize(note, "collective", c.element, c.counts[0][0])
	}
}

// What follows is the model of a collective.

func (c *call) blockFor(from, to int) block {
	if !c.is(scatters) {
		to = 0
	}
	return c.block(from*len(c.counts)+to, c.counts[from][to])
}

// targets returns, for each block that rank has to pass, a rank that it is meant for.
func (c *call) targets(rank int) []int {
	switch {
	case c.kind == barrier, c.is(rooted) && rank != c.root && !c.flows(rank, c.root, c.root):
		return nil
	case c.is(scatters):
		return times(len(c.counts), func(to int) int { return to })
	default:
		return []int{0}
	}
}

func (c *call) sources(rank int) []int {
	all := times(len(c.counts), func(from int) int { return from })
	return slices.DeleteFunc(all, func(from int) bool { return !c.flows(from, rank, c.root) })
}

// inputs returns the blocks that rank passes.
func (c *call) inputs(rank int) (blocks []block) {
	for _, to := range c.targets(rank) {
		blocks = append(blocks, c.blockFor(rank, to))
	}
	return blocks
}

// outputs returns the blocks that it gets.
func (c *call) outputs(rank int) (blocks []block) {
	for _, from := range c.sources(rank) {
		blocks = append(blocks, c.blockFor(from, rank))
	}
	if c.is(reduces) && blocks != nil {
		return []block{c.op.fold(blocks)}
	}
	return blocks
}

func (c *call) inPlace(rank int) bool {
	if !c.choices[rank].inPlace || len(c.targets(rank)) == 0 || len(c.sources(rank)) == 0 {
		return false
	}
	swaps := c.is(scatters) && !c.is(rooted)
	return !swaps || slices.Equal(c.counts[rank], times(len(c.counts), func(from int) int { return c.counts[from][rank] }))
}
