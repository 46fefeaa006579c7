package main

import (
	"context"
	"math"
	"slices"

	"github.com/gorun-hpc/gorun/collective"
)

// cpu is the device of ordinary Go slices.
type cpu struct{}

func (cpu) String() string { return "CPUs" }

func (cpu) matrix(rows, cols int) matrix {
	return matrix{rows: rows, cols: cols, host: make([]float64, rows*cols)}
}

func (cpu) buffer(m matrix) collective.Buffer { return collective.Slice(m.host) }

func (cpu) write(m matrix, values []float64) { copy(m.host, values) }

func (cpu) read(m matrix) []float64 { return slices.Clone(m.host) }

func (cpu) forward(y, x, w matrix, squash bool) {
	in, out := x.cols, y.cols
	for at := range y.host {
		s, o := at/out, at%out
		sum := w.host[in*out+o]
		for i := range in {
			sum += x.host[s*in+i] * w.host[i*out+o]
		}
		if squash {
			sum = math.Tanh(sum)
		}
		y.host[at] = sum
	}
}

func (cpu) gradient(g, x, delta matrix) {
	in, out := x.cols, delta.cols
	for at := range g.host {
		i, o, sum := at/out, at%out, 0.0
		for s := range x.rows {
			input := 1.0 // that of the biases
			if i < in {
				input = x.host[s*in+i]
			}
			sum += input * delta.host[s*out+o]
		}
		g.host[at] = sum
	}
}

func (cpu) backward(before, delta, w, x matrix) {
	in, out := x.cols, delta.cols
	for at := range before.host {
		s, i, sum := at/in, at%in, 0.0
		for o := range out {
			sum += delta.host[s*out+o] * w.host[i*out+o]
		}
		before.host[at] = sum * (1 - x.host[at]*x.host[at])
	}
}

func (cpu) combine(z matrix, a float64, x matrix, b float64, y matrix) {
	for at := range z.host {
		z.host[at] = a*x.host[at] + b*y.host[at]
	}
}

func (cpu) follow(ctx context.Context, r *collective.Request) error {
	_, err := r.Wait(ctx)
	return err
}

func (cpu) err() error { return nil }

func (cpu) close() error { return nil }
