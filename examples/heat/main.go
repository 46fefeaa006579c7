// Heat solves the heat equation on a square, on CPUs or GPUs:
//
//	gorun -n 4 ./examples/heat
//
// Each rank owns a slab of the grid's rows. In every step it swaps its edge rows
// with its neighbours while it computes the rest, and now and then all ranks reduce
// the residual. The result has the same bits on either device and on any number of ranks.
//
// Start reading at solve.go, whose messages are the same for host and GPU memory.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/spf13/pflag"

	"github.com/gorun-hpc/gorun/collective"
)

func main() {
	collective.Main(func(ctx context.Context, c *collective.Comm) error {
		out := log.New(io.Discard, "", 0)
		if c.Rank() == 0 {
			out.SetOutput(os.Stdout)
		}
		err := run(ctx, c, os.Args[1:], out)
		if errors.Is(err, pflag.ErrHelp) || errors.Is(err, errElsewhere) {
			return nil
		}
		return err
	})
}

func run(ctx context.Context, c *collective.Comm, args []string, out *log.Logger) (err error) {
	opts, err := parseOptions(args, c.Size(), out)
	if err == nil && c.Rank() == 0 {
		err = errors.Join(checkMemory(opts.size), checkOutput(opts.output))
	}
	if err := agree(ctx, c, err); err != nil {
		return err
	}

	s, err := newSlab(ctx, c, opts, out)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.close()) }()

	result, err := solve(ctx, c, s, opts, out)
	if err != nil {
		return err
	}
	traffic, err := totalTraffic(ctx, c)
	if err != nil {
		return err
	}
	field, err := collect(ctx, c, s, opts.grid)
	if err != nil || c.Rank() != 0 {
		return err
	}

	summarize(out, opts.grid, field, result, traffic)
	if opts.output == "" {
		return nil
	}
	if err := writePicture(opts.output, opts.grid, field); err != nil {
		return fmt.Errorf("--output %s: %w", opts.output, err)
	}
	out.Printf("picture    %s", opts.output)
	return nil
}

// errElsewhere stands for an error that another rank reports.
var errElsewhere = errors.New("failed")

// agree returns nil if err is nil on every rank. Otherwise the lowest rank that
// failed gets its err and the others errElsewhere, so that it is reported once.
func agree(ctx context.Context, c *collective.Comm, err error) error {
	mine := c.Size()
	if err != nil {
		mine = c.Rank()
	}
	first, reduceErr := collective.AllreduceValue(ctx, c, mine, collective.Min)
	switch {
	case reduceErr != nil:
		return reduceErr
	case first == c.Size() || first == c.Rank():
		return err
	default:
		return fmt.Errorf("%w on rank %d", errElsewhere, first)
	}
}
