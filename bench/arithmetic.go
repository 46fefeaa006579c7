package main

import (
	"math/rand/v2"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/elem"
)

// An arithmetic draws operands whose reduction is exact in any order and for any
// number of ranks, so that results can be compared bit for bit. It shares no code
// with the library's reductions.
type arithmetic[V collective.Element] interface {
	// Operand draws one rank's element. At each position the ranks have the
	// turns from 0 up, one each.
	Operand(op elem.Op, random *rand.Rand, turn int) V
	Combine(op elem.Op, a, b V) V
}

type integer interface {
	int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64
}

// contributors is how many ranks have a say at one position, where more would
// round a float or wash out an And. The others give the op's identity.
const (
	contributorBits = 3
	contributors    = 1 << contributorBits
)

type integers[T integer] struct{}

func (integers[T]) Operand(op elem.Op, random *rand.Rand, turn int) T {
	bits := T(random.Uint64())
	switch op {
	case elem.Prod:
		return bits | 1 // even factors would wrap the product to 0
	case elem.And, elem.Or:
		// Few bits decide, so that each rank's show in the result.
		if bits &= T(random.Uint64()); turn >= contributors {
			bits = 0
		}
		if op == elem.And {
			return ^bits
		}
	}
	return bits
}

func (integers[T]) Combine(op elem.Op, a, b T) T {
	switch op {
	case elem.Sum:
		return a + b
	case elem.Prod:
		return a * b
	case elem.Min:
		return min(a, b)
	case elem.Max:
		return max(a, b)
	case elem.And:
		return a & b
	case elem.Or:
		return a | b
	default:
		return a ^ b
	}
}

// floats serves a type with the given bits in its significand.
type floats struct{ precision int }

func (f floats) Operand(op elem.Op, random *rand.Rand, turn int) float64 {
	sign := float64(1 - 2*random.IntN(2))
	switch {
	case op != elem.Sum && op != elem.Prod:
		// Narrowing keeps the order, so Min and Max need no exact values.
		return sign * (1 + 1000*random.Float64())
	case turn >= contributors && op == elem.Sum:
		return 0
	case turn >= contributors:
		return 1
	case turn > 0 && op == elem.Prod:
		return sign * [...]float64{0.5, 2}[random.IntN(2)]
	}
	return float64(1 + random.Int64N(1<<(f.precision-contributorBits)))
}

func (floats) Combine(op elem.Op, a, b float64) float64 {
	switch op {
	case elem.Sum:
		return a + b
	case elem.Prod:
		return a * b
	case elem.Min:
		return min(a, b)
	default:
		return max(a, b)
	}
}

type complexes struct{ parts floats }

// gaussianPrimes has no two conjugates, so no product of them has a part that is
// zero, whose sign would depend on the order. All products fit in a complex64.
var gaussianPrimes = [...]complex128{2 + 1i, 3 + 2i, 4 + 1i, 5 + 2i, -2 - 1i, -3 - 2i, -4 - 1i, -5 - 2i}

func (c complexes) Operand(op elem.Op, random *rand.Rand, turn int) complex128 {
	switch {
	case op != elem.Prod:
		return complex(c.parts.Operand(op, random, turn), c.parts.Operand(op, random, turn))
	case turn >= contributors:
		return 1
	}
	return gaussianPrimes[random.IntN(len(gaussianPrimes))]
}

func (complexes) Combine(op elem.Op, a, b complex128) complex128 {
	if op == elem.Sum {
		return a + b
	}
	return a * b
}
