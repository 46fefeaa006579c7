package main

import "math"

// alpha is dt/dx². The scheme is stable up to 1/4.
const alpha = 0.2

// A grid has size × size unknowns in the unit square, numbered from 1. Rows and
// columns 0 and size+1 are the boundary, which stays at zero.
type grid struct{ size int }

func (g grid) width() int { return g.size + 2 }

func (g grid) dx() float64 { return 1 / float64(g.size+1) }

func (g grid) time(steps int) float64 { return float64(steps) * alpha * g.dx() * g.dx() }

// share returns the rows [lo, hi) that a rank owns. Shares differ by at most a row.
func (g grid) share(rank, ranks int) (lo, hi int) {
	return 1 + rank*g.size/ranks, 1 + (rank+1)*g.size/ranks
}

// The initial field is a sum of modes a·sin(mπx)·sin(nπy). Under ∂u/∂t = ∇²u each
// keeps its shape and decays as exp(-(m²+n²)π²t), so the solution is known.
var modes = []struct{ a, m, n float64 }{
	{0.6, 2, 1},
	{0.8, 3, 4},
	{-0.5, 7, 5},
	{0.5, 10, 13},
	{0.6, 23, 18},
}

// exact sets the unknowns in row to the analytic solution for row i at time t.
func (g grid) exact(row []float64, i int, t float64) {
	clear(row)
	for _, mode := range modes {
		decay := math.Exp(-(mode.m*mode.m + mode.n*mode.n) * math.Pi * math.Pi * t)
		height := mode.a * decay * math.Sin(mode.n*math.Pi*g.dx()*float64(i))
		for j := 1; j <= g.size; j++ {
			row[j] += height * math.Sin(mode.m*math.Pi*g.dx()*float64(j))
		}
	}
}
