package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/gorun-hpc/gorun/collective"
)

// A slab is one rank's rows of the field, in host or GPU memory. A halo row on
// either side holds a copy of the neighbour's edge, or the boundary.
type slab interface {
	// buffer returns the current values, row by row, halos included.
	buffer() collective.Buffer
	// values returns the same in host memory.
	values() ([]float64, error)
	// begin starts a time step: the current values become the old ones.
	begin() error
	// update computes rows [lo, hi) from the old values. Row 0 is a halo.
	update(lo, hi int) error
	// follow makes later updates come after the requests.
	follow(context.Context, []*collective.Request) error
	// residual returns the largest change that the last step made on any rank.
	residual(context.Context, *collective.Comm) (float64, error)
	close() error
}

// newSlab puts this rank's share of the initial field on the chosen device.
func newSlab(ctx context.Context, c *collective.Comm, opts options, out *log.Logger) (slab, error) {
	lo, hi := opts.share(c.Rank(), c.Size())
	width := opts.width()
	initial := make([]float64, (hi-lo+2)*width)
	for i := lo; i < hi; i++ {
		opts.exact(initial[(i-lo+1)*width:][:width], i, 0)
	}

	title := fmt.Sprintf("heat: %d x %[1]d grid, %d rank(s)", opts.size, c.Size())
	if opts.device == "cpu" {
		out.Printf("%s on CPUs (--device cpu)", title)
		return newCPUSlab(initial, width), nil
	}

	device, err := c.GPU()
	if err := agree(ctx, c, err); err != nil {
		if opts.device == "gpu" {
			return nil, fmt.Errorf("--device gpu: %w", err)
		}
		if errors.Is(err, errElsewhere) {
			err = fmt.Errorf("opening a GPU %w", err)
		}
		out.Printf("%s on CPUs (%v)", title, err)
		return newCPUSlab(initial, width), nil
	}
	s := &gpuSlab{device: device, width: width, count: len(initial)}
	if err := agree(ctx, c, s.load(initial)); err != nil {
		return nil, errors.Join(fmt.Errorf("--size %d on the GPU: %w", opts.size, err), s.close())
	}
	out.Printf("%s on GPU (%s)", title, device.Name())
	return s, nil
}
