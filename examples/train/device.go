package main

import (
	"context"
	"fmt"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/gpu"
)

// A matrix lies row by row, in host or in GPU memory.
type matrix struct {
	rows, cols int
	host       []float64
	ptr        gpu.Ptr
}

func (m matrix) len() int { return m.rows * m.cols }

// A device holds matrices and computes with them, in the order of the calls. After
// a failure it does nothing more, and err says why.
type device interface {
	fmt.Stringer
	matrix(rows, cols int) matrix
	buffer(matrix) collective.Buffer
	// write must not be given a matrix that an unfinished computation uses.
	write(m matrix, values []float64)
	read(matrix) []float64

	// forward sets y to x times w, plus the biases in w's last row, and if squash is set, to tanh of that.
	forward(y, x, w matrix, squash bool)
	// gradient sets g to the derivative by the weights of a layer with the input x.
	gradient(g, x, delta matrix)
	// backward carries delta through the weights w, and through the tanh that gave x.
	backward(before, delta, w, x matrix)
	// combine sets z, which may be x or y, to a·x + b·y.
	combine(z matrix, a float64, x matrix, b float64, y matrix)

	// follow makes later computations come after the request.
	follow(context.Context, *collective.Request) error
	err() error
	close() error
}

// openDevice returns the same kind of device on every rank.
func openDevice(ctx context.Context, c *collective.Comm, choice string) (device, error) {
	if choice == "cpu" {
		return cpu{}, nil
	}
	card, err := c.GPU()
	if choice == "auto" {
		if everyRank, err := collective.AllreduceValue(ctx, c, err == nil, collective.And); err != nil || !everyRank {
			return cpu{}, err
		}
	}
	if err != nil {
		return nil, fmt.Errorf("--device gpu: %w", err)
	}
	return openGPU(card), nil
}
