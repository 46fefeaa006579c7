package programs

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/rand/v2"
)

// A block is count elements that repeat a tile, so that the model is quick at any
// size. The tile's length is a prime, which divides no protocol's chunk.
type block struct {
	*element
	count int
	tile  []byte
}

func (b block) bytes() []byte {
	if b.count == 0 {
		return nil
	}
	return bytes.Repeat(b.tile, (b.count*b.size-1)/len(b.tile)+1)[:b.count*b.size]
}

// Values says what the blocks of a step hold.
type values struct {
	*element
	op    *operator // that they will meet, if any
	exact bool      // op has to give the same result in any order
	seed  uint64
}

// block returns the step's block with the given number.
func (v values) block(number, count int) block {
	period := 127
	if v.size > 64 {
		period = 3
	}
	var source rand.PCG
	source.Seed(v.seed, uint64(number))
	size := min(count, period) * v.size
	tile := make([]byte, 0, size+8)
	for len(tile) < size {
		tile = binary.LittleEndian.AppendUint64(tile, source.Uint64())
	}
	// Any bits can be moved, but not all can be reduced.
	if v.op != nil && !v.op.bytewise {
		random := rand.New(&source)
		for at := 0; at < size; at += v.size {
			v.tame(tile[at:at+v.size], random)
		}
	}
	return block{v.element, count, tile[:size]}
}

// tame turns random bits into an operand. The exact ones are so for up to 14 ranks.
func (v values) tame(e []byte, random *rand.Rand) {
	switch {
	case v.class == boolean:
		e[0] &= 1
	case v.class&integer != 0 && v.op == prod:
		e[0] |= 1 // or long products would all be 0
	case v.class == loc:
		clear(e[:8])
		v.number.store(e, float64(random.IntN(5)-2)) // ties are common
	case v.class == complexNumber && v.op == prod && v.exact:
		// No part of a power of 2+i is zero, whose sign would depend on the order.
		z := (2 + 1i) * oneOf[complex128](random, 1, -1, 1i, -1i, 0.5)
		v.number.store(e, real(z))
		v.number.store(e[v.number.size:], imag(z))
	case v.number != nil:
		for at := 0; at < len(e); at += v.number.size {
			v.number.store(e[at:], v.operand(random))
		}
	}
}

func (v values) operand(random *rand.Rand) float64 {
	sign := oneOf(random, 1.0, -1)
	switch {
	case v.op == minimum || v.op == maximum:
		return sign * oneOf(random, 0, math.Inf(1), random.Float64(), random.Float64(), 100*random.Float64())
	case !v.exact:
		return sign * (0.5 + random.Float64())
	case v.op == prod:
		return sign * oneOf(random, 0.5, 1, 2)
	default:
		return float64(random.IntN(17) - 8)
	}
}
