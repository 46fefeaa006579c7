package main

import (
	"context"
	"math"
	"slices"

	"github.com/gorun-hpc/gorun/collective"
)

// cpuSlab is a slab in ordinary Go slices.
type cpuSlab struct {
	width  int
	u, old []float64
	change float64 // the largest in the last step
}

func newCPUSlab(initial []float64, width int) *cpuSlab {
	return &cpuSlab{width: width, u: initial, old: slices.Clone(initial)}
}

func (s *cpuSlab) buffer() collective.Buffer { return collective.Slice(s.u) }

func (s *cpuSlab) values() ([]float64, error) { return s.u, nil }

func (s *cpuSlab) begin() error {
	s.u, s.old, s.change = s.old, s.u, 0
	return nil
}

func (s *cpuSlab) update(lo, hi int) error {
	w, largest := s.width, s.change
	for at := lo * w; at < hi*w; at += w {
		above, row, below, next := s.old[at-w:][:w], s.old[at:][:w], s.old[at+w:][:w], s.u[at:][:w]
		for j := 1; j < w-1; j++ {
			// The conversions forbid fused multiply-add, so this rounds as stencil.cu does.
			change := float64(alpha * (above[j] + below[j] + row[j-1] + row[j+1] - float64(4*row[j])))
			next[j] = row[j] + change
			if size := math.Abs(change); size > largest {
				largest = size
			}
		}
	}
	s.change = largest
	return nil
}

func (s *cpuSlab) follow(ctx context.Context, requests []*collective.Request) error {
	return collective.Waitall(ctx, requests...)
}

func (s *cpuSlab) residual(ctx context.Context, c *collective.Comm) (float64, error) {
	return collective.AllreduceValue(ctx, c, s.change, collective.Max)
}

func (s *cpuSlab) close() error { return nil }
