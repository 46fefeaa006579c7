package main

import (
	"context"
	"log"
	"math"
	"slices"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/examples/internal/nas"
)

// steps is how many steps of conjugate gradients count as solving a system.
const steps = 25

// A solver is one rank's part of the computation. All ranks call its methods
// together, each with its own rows of the vectors.
type solver struct {
	options
	comm  *collective.Comm
	rows  []sparse            // this rank's share of the matrix A
	whole []float64           // all rows of the vector that A multiplies
	parts []collective.Buffer // whole, cut into each rank's rows
	terms []float64           // of a dot product
}

func newSolver(c *collective.Comm, opts options) *solver {
	lo, hi := nas.Share(opts.n, c.Rank(), c.Size())
	whole := make([]float64, opts.n)
	return &solver{
		options: opts,
		comm:    c,
		rows:    opts.matrixRows(lo, hi),
		whole:   whole,
		parts:   collective.Slice(whole).Parts(nas.Counts(opts.n, 1, c.Size())...),
		terms:   make([]float64, hi-lo),
	}
}

// multiply sets y to A·x. A row of A has entries in columns all over, so it needs all
// of x. Allgather would do if every rank had the same number of rows.
func (s *solver) multiply(ctx context.Context, y, x []float64) error {
	if err := s.comm.Allgatherv(ctx, collective.Slice(x), s.parts); err != nil {
		return err
	}
	for i, row := range s.rows {
		y[i] = row.dot(s.whole)
	}
	return nil
}

// dot returns x·y, with the same bits on every rank.
func (s *solver) dot(ctx context.Context, x, y []float64) (float64, error) {
	if s.exact {
		// ExactSum gets the terms themselves, since the rounding of a rank's own
		// sum would depend on where its rows begin and end.
		for i := range x {
			s.terms[i] = x[i] * y[i]
		}
		return s.comm.ExactSum(ctx, collective.Slice(s.terms))
	}
	var sum float64
	for i := range x {
		sum += x[i] * y[i]
	}
	return collective.AllreduceValue(ctx, s.comm, sum, collective.Sum)
}

// eigenvalue returns zeta: the shift, plus the eigenvalue of A that is nearest to
// zero, as inverse iteration estimates it.
func (s *solver) eigenvalue(ctx context.Context, out *log.Logger) (zeta float64, err error) {
	x := slices.Repeat([]float64{1}, len(s.rows))
	for iteration := 1; iteration <= s.iterations; iteration++ {
		z, err := s.solve(ctx, x)
		if err != nil {
			return 0, err
		}
		residual, err := s.residual(ctx, z, x)
		if err != nil {
			return 0, err
		}
		xz, err := s.dot(ctx, x, z)
		if err != nil {
			return 0, err
		}
		zeta = s.shift + 1/xz
		out.Printf("iteration %3d   residual %.3e   zeta %.13f", iteration, residual, zeta)

		zz, err := s.dot(ctx, z, z)
		if err != nil {
			return 0, err
		}
		for i := range x {
			x[i] = z[i] / math.Sqrt(zz)
		}
	}
	return zeta, nil
}

// solve returns a z for which A·z is close to x, by conjugate gradients.
func (s *solver) solve(ctx context.Context, x []float64) ([]float64, error) {
	z, q := make([]float64, len(x)), make([]float64, len(x))
	r, p := slices.Clone(x), slices.Clone(x) // the residual, and the direction of search
	rho, err := s.dot(ctx, r, r)
	if err != nil {
		return nil, err
	}
	for range steps {
		if err := s.multiply(ctx, q, p); err != nil {
			return nil, err
		}
		pq, err := s.dot(ctx, p, q)
		if err != nil {
			return nil, err
		}
		alpha := rho / pq
		for i := range z {
			z[i] += alpha * p[i]
			r[i] -= alpha * q[i]
		}

		next, err := s.dot(ctx, r, r)
		if err != nil {
			return nil, err
		}
		beta := next / rho
		for i := range p {
			p[i] = r[i] + beta*p[i]
		}
		rho = next
	}
	return z, nil
}

// residual returns the norm of A·z − x.
func (s *solver) residual(ctx context.Context, z, x []float64) (float64, error) {
	r := make([]float64, len(x))
	if err := s.multiply(ctx, r, z); err != nil {
		return 0, err
	}
	for i := range r {
		r[i] -= x[i]
	}
	rr, err := s.dot(ctx, r, r)
	return math.Sqrt(rr), err
}
