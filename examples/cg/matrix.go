package main

import (
	"math"
	"math/bits"
	"slices"

	"github.com/gorun-hpc/gorun/examples/internal/nas"
)

// rcond bounds the eigenvalues from below, before they are shifted.
const rcond = 0.1

// A sparse vector lists the elements that are not zero. It may list an index more
// than once, and then the values add up.
type sparse []element

type element struct {
	index int
	value float64
}

// matrixRows returns rows [lo, hi) of the symmetric matrix
//
//	A = Σ ωᵢ·vᵢ·vᵢᵀ + (rcond − shift)·I
//
// whose vᵢ are random sparse vectors, and whose weights ωᵢ fall geometrically from 1
// towards rcond. Any vᵢ may reach any row, so each rank draws them all, and keeps
// only what lands in its own.
func (c class) matrixRows(lo, hi int) []sparse {
	rows := make([]sparse, hi-lo)
	random := nas.NewRandom(1) // the benchmark drops the first number
	weight, ratio := 1.0, math.Pow(rcond, 1/float64(c.n))
	for i := range c.n {
		v := c.randomVector(random, i)
		for _, row := range v {
			if lo <= row.index && row.index < hi {
				for _, column := range v {
					rows[row.index-lo] = append(rows[row.index-lo], element{column.index, weight * row.value * column.value})
				}
			}
		}
		weight *= ratio
	}
	for i, row := range rows {
		rows[i] = append(row, element{lo + i, rcond - c.shift}).merged()
	}
	return rows
}

// randomVector returns vᵢ: random values in distinct random places, but 0.5 in place i.
func (c class) randomVector(random *nas.Random, i int) sparse {
	// A place is drawn from the next power of two, and again if it is of no use.
	places := 1 << bits.Len(uint(c.n-1))
	v := make(sparse, 0, c.nonzeros+1)
	for len(v) < c.nonzeros {
		value := random.Float64()
		index := int(random.Float64() * float64(places))
		if index < c.n && !slices.ContainsFunc(v, func(e element) bool { return e.index == index }) {
			v = append(v, element{index, value})
		}
	}
	v = slices.DeleteFunc(v, func(e element) bool { return e.index == i })
	return append(v, element{i, 0.5})
}

// merged sorts v, and returns a copy that lists each index once.
func (v sparse) merged() sparse {
	slices.SortFunc(v, func(a, b element) int { return a.index - b.index })
	merged := make(sparse, 0, len(v))
	for _, e := range v {
		if last := len(merged) - 1; last >= 0 && merged[last].index == e.index {
			merged[last].value += e.value
		} else {
			merged = append(merged, e)
		}
	}
	return merged
}

func (v sparse) dot(x []float64) (sum float64) {
	for _, e := range v {
		sum += e.value * x[e.index]
	}
	return sum
}
