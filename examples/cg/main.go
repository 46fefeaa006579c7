// Cg is the CG kernel of the NAS Parallel Benchmarks. It estimates an eigenvalue of a
// large sparse matrix with conjugate gradients, and checks it against the published one:
//
//	gorun -n 4 ./examples/cg --class A
//
// Each rank owns some rows of the matrix, and the same rows of every vector. A product
// with the matrix gathers the whole vector with Allgatherv, and a dot product is a
// reduction. With --exact that is ExactSum, and the result has the same bits on any
// number of ranks.
//
// Start reading at solve.go, which has all the communication.
package main

import (
	"context"
	"fmt"
	"log"
	"math"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/examples/internal/nas"
)

// A class is one size of the problem.
type class struct {
	name       string
	n          int // rows and columns of the matrix
	nonzeros   int // in each of the random vectors that make it
	iterations int
	shift      float64
	zeta       float64 // the published answer
}

var classes = map[string]class{
	"S": {name: "S", n: 1400, nonzeros: 7, iterations: 15, shift: 10, zeta: 8.5971775078648},
	"W": {name: "W", n: 7000, nonzeros: 8, iterations: 15, shift: 12, zeta: 10.362595087124},
	"A": {name: "A", n: 14000, nonzeros: 11, iterations: 15, shift: 20, zeta: 17.130235054029},
	"B": {name: "B", n: 75000, nonzeros: 13, iterations: 75, shift: 60, zeta: 22.712745482631},
}

const tolerance = 1e-10

type options struct {
	class
	exact bool
}

func main() { nas.Main(parseOptions, run) }

// run solves the problem, and rank 0 verifies the answer.
func run(ctx context.Context, c *collective.Comm, opts options, out *log.Logger) error {
	out.Printf("cg: class %s, %d x %[2]d matrix, %d rank(s)", opts.name, opts.n, c.Size())
	s := newSolver(c, opts)
	if err := c.Barrier(ctx); err != nil { // keeps the setup of slower ranks off the clock
		return err
	}
	start := time.Now()
	zeta, err := s.eigenvalue(ctx, out)
	if err != nil || c.Rank() != 0 {
		return err
	}
	out.Printf("time       %.2f s", time.Since(start).Seconds())
	out.Printf("zeta       %v, published as %v", zeta, opts.zeta)

	relativeError := math.Abs(zeta-opts.zeta) / opts.zeta
	if err := nas.Verify("zeta", relativeError, tolerance); err != nil {
		return err
	}
	out.Printf("verified   relative error %.1e, within %.0e", relativeError, tolerance)
	return nil
}

func parseOptions(args []string, out *log.Logger) (o options, err error) {
	flags := pflag.NewFlagSet("cg", pflag.ContinueOnError)
	name := flags.String("class", "S", "size of the problem, from small to large: S, W, A or B")
	flags.BoolVar(&o.exact, "exact", false, "round each sum over the ranks once, for the same bits on any number of them")
	flags.Usage = func() {
		out.Printf("Usage: gorun -n RANKS cg [flags]\n\nRuns and verifies the NAS benchmark CG.\n\n%s", flags.FlagUsages())
	}

	if err := flags.Parse(args); err != nil {
		return o, err
	}
	if flags.NArg() > 0 {
		return o, fmt.Errorf("unexpected argument %q: see --help", flags.Arg(0))
	}
	var known bool
	if o.class, known = classes[strings.ToUpper(*name)]; !known {
		return o, fmt.Errorf("--class %q: want S, W, A or B", *name)
	}
	return o, nil
}
