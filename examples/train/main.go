// Train fits a small neural network by data-parallel gradient descent, on CPUs or GPUs:
//
//	gorun -n 4 ./examples/train
//
// Rank 0 broadcasts the first weights and scatters each batch. Every rank works out
// the gradient of its share, and each layer's is summed over the ranks while the
// layers before it are still being computed. Rank 0 gathers the predictions.
//
// The number of ranks, the device and the transport change only how sums are ordered
// and rounded. With the default flags, weights and predictions stay within 1e-12 of
// those of one rank on a CPU.
//
// Start reading at train.go, which is the same for host and GPU memory.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"math"
	"os"

	"github.com/spf13/pflag"

	"github.com/gorun-hpc/gorun/collective"
)

const maxBatch = 1 << 16

type options struct {
	batch, steps int
	rate         float64
	device       string
}

func main() {
	collective.Main(func(ctx context.Context, c *collective.Comm) (err error) {
		out := log.New(io.Discard, "", 0)
		if c.Rank() == 0 {
			out.SetOutput(os.Stdout)
		}
		opts, err := parseOptions(os.Args[1:], c.Size(), out)
		if err != nil {
			if c.Rank() != 0 || errors.Is(err, pflag.ErrHelp) {
				return nil // all ranks have the same flags, and one message will do
			}
			return err
		}
		d, err := openDevice(ctx, c, opts.device)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, d.close()) }()
		out.Printf("train: layers of %v, batches of %d, %d rank(s) on %v", widths, opts.batch, c.Size(), d)
		return newTrainer(c, d, opts).run(ctx, out)
	})
}

func parseOptions(args []string, ranks int, out *log.Logger) (options, error) {
	var o options
	flags := pflag.NewFlagSet("train", pflag.ContinueOnError)
	flags.IntVar(&o.batch, "batch", 240, "samples in a batch, over all ranks")
	flags.IntVar(&o.steps, "steps", 500, "batches to train on")
	flags.Float64Var(&o.rate, "rate", 0.1, "learning rate")
	flags.StringVar(&o.device, "device", "auto", "cpu, gpu, or auto for GPUs if every rank has one")
	flags.SortFlags = false
	flags.Usage = func() {
		out.Printf("Usage: gorun -n RANKS train [flags]\n\nTrains a small neural network.\n\n%s", flags.FlagUsages())
	}

	switch err := flags.Parse(args); {
	case err != nil:
		return o, err
	case flags.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q: see --help", flags.Arg(0))
	case o.batch < 1 || o.batch > maxBatch:
		return o, fmt.Errorf("--batch %d: want 1 to %d", o.batch, maxBatch)
	case o.batch%ranks != 0:
		return o, fmt.Errorf("--batch %d does not divide among %d ranks: try %d", o.batch, ranks, max(o.batch/ranks, 1)*ranks)
	case o.steps < 0:
		return o, fmt.Errorf("--steps %d: want 0 or more", o.steps)
	case !(o.rate > 0) || math.IsInf(o.rate, 0): // refuses NaN too
		return o, fmt.Errorf("--rate %g: want a finite number above 0", o.rate)
	case o.device != "auto" && o.device != "cpu" && o.device != "gpu":
		return o, fmt.Errorf("--device %q: want auto, cpu or gpu", o.device)
	}
	return o, nil
}
