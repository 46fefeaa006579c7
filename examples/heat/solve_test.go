package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"math"
	"slices"
	"testing"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/ranktest"
)

var quiet = log.New(io.Discard, "", 0)

// reference solves on one whole grid, with no slabs and no messages.
func reference(opts options) (field []float64, r result) {
	w := opts.size + 2
	field = make([]float64, w*w)
	for i := 1; i <= opts.size; i++ {
		opts.exact(field[i*w:][:w], i, 0)
	}
	for r.steps < opts.steps {
		u := slices.Clone(field)
		r.steps, r.residual = r.steps+1, 0
		for i := 1; i <= opts.size; i++ {
			for at := i*w + 1; at <= i*w+opts.size; at++ {
				change := float64(alpha * (u[at-w] + u[at+w] + u[at-1] + u[at+1] - float64(4*u[at])))
				field[at] += change
				r.residual = max(r.residual, math.Abs(change))
			}
		}
		if r.steps%opts.interval == 0 && r.residual < opts.tolerance {
			break
		}
	}
	return field, r
}

// solveAndCompare returns the field on rank 0, if it has the reference's bits.
func solveAndCompare(ctx context.Context, c *collective.Comm, opts options) (field []float64, err error) {
	s, err := newSlab(ctx, c, opts, quiet)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, s.close()) }()
	got, err := solve(ctx, c, s, opts, quiet)
	if err != nil {
		return nil, err
	}
	if field, err = collect(ctx, c, s, opts.grid); err != nil || c.Rank() != 0 {
		return nil, err
	}
	wantField, want := reference(opts)
	for i, v := range wantField {
		if math.Float64bits(field[i]) != math.Float64bits(v) {
			return nil, fmt.Errorf("%+v: row %d, column %d is %v, want %v", opts, i/opts.width(), i%opts.width(), field[i], v)
		}
	}
	if got.steps != want.steps || got.residual != want.residual {
		return nil, fmt.Errorf("%+v: residual %v after %d steps, want %v after %d", opts, got.residual, got.steps, want.residual, want.steps)
	}
	return field, nil
}

func onEachRankCount(t *testing.T, fn ranktest.Func) {
	for _, ranks := range []int{1, 2, 3, 4, 7} {
		t.Run(fmt.Sprint("ranks=", ranks), func(t *testing.T) { ranktest.Job{Ranks: ranks}.OnHost(t, fn) })
	}
}

func TestFieldEqualsReference(t *testing.T) {
	onEachRankCount(t, func(ctx context.Context, c *collective.Comm) error {
		for _, opts := range []options{
			{grid: grid{53}, steps: 41, interval: 10},                  // uneven shares
			{grid: grid{c.Size()}, steps: 6, interval: 1},              // a row each
			{grid: grid{2*c.Size() + 1}, steps: 6, interval: 1},        // two rows, and on one rank three
			{grid: grid{20}, steps: 0, interval: 1},                    // the initial field
			{grid: grid{20}, steps: 900, interval: 7, tolerance: 1e-3}, // stops early
		} {
			opts.device = "cpu"
			if _, err := solveAndCompare(ctx, c, opts); err != nil {
				return err
			}
		}
		return nil
	})
}

// analyticError compares field with the continuous solution, worked out apart
// from grid.exact. The bound is the leading terms of the truncation error.
func analyticError(field []float64, size int, t float64) (largest, bound float64) {
	dx := 1 / float64(size+1)
	exact := make([]float64, len(field))
	for _, mode := range modes {
		kx, ky := mode.m*math.Pi, mode.n*math.Pi
		rate := kx*kx + ky*ky
		height := mode.a * math.Exp(-rate*t)
		for at := range exact {
			x, y := float64(at%(size+2))*dx, float64(at/(size+2))*dx
			exact[at] += height * math.Sin(kx*x) * math.Sin(ky*y)
		}
		bound += math.Abs(height) * t * dx * dx * (alpha*rate*rate/2 + (math.Pow(kx, 4)+math.Pow(ky, 4))/12)
	}
	for at, want := range exact {
		largest = max(largest, math.Abs(field[at]-want))
	}
	return largest, bound
}

func TestConvergesAtSecondOrder(t *testing.T) {
	onEachRankCount(t, func(ctx context.Context, c *collective.Comm) error {
		const end = 4 * alpha / (64 * 64) // when all three runs stop
		var coarser float64
		for _, run := range []struct{ size, steps int }{{63, 4}, {127, 16}, {255, 64}} {
			opts := options{grid: grid{run.size}, steps: run.steps, interval: 100, device: "cpu"}
			field, err := solveAndCompare(ctx, c, opts)
			if err != nil {
				return err
			}
			if c.Rank() != 0 {
				continue
			}
			got, bound := analyticError(field, run.size, end)
			if !(got <= bound) {
				return fmt.Errorf("size %d: the error is %g, want at most %g", run.size, got, bound)
			}
			if reported := maxError(opts.grid, field, opts.time(run.steps)); math.Abs(reported-got) > 1e-12 {
				return fmt.Errorf("size %d: the summary's error is %g, want %g", run.size, reported, got)
			}
			if order := math.Log2(coarser / got); coarser != 0 && math.Abs(order-2) > 0.15 {
				return fmt.Errorf("size %d: the order is %.3f, want 2", run.size, order)
			}
			coarser = got
		}
		return nil
	})
}
