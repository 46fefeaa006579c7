// Fft is the FT kernel of the NAS Parallel Benchmarks. It solves a diffusion equation in
// three dimensions with Fourier transforms, and checks each step against the published checksum:
//
//	gorun -n 4 ./examples/fft
//
// Each rank owns a slab of the grid's planes, which it transforms along x and y. One
// Alltoallv then transposes the grid, so that each rank has whole lines along z. Slabs
// need not be equal, and ranks that outnumber the planes have empty ones.
//
// Start reading at slab.go, which has the transpose.
package main

import (
	"context"
	"fmt"
	"log"
	"math/cmplx"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/examples/internal/nas"
)

// A grid is periodic, and its sides are powers of two.
type grid struct{ nx, ny, nz int }

// A class is one size of the problem.
type class struct {
	name string
	grid
	checksums [steps]complex128 // the published answers
}

var classes = map[string]class{
	"S": {"S", grid{64, 64, 64}, [...]complex128{
		554.6087004964 + 484.5363331978i, 554.6385409189 + 486.5304269511i, 554.6148406171 + 488.3910722336i,
		554.5423607415 + 490.1273169046i, 554.4255039624 + 491.7475857993i, 554.2683411902 + 493.2597244941i,
	}},
	"W": {"W", grid{128, 128, 32}, [...]complex128{
		567.3612178944 + 529.3246849175i, 563.1436885271 + 528.2149986629i, 559.4024089970 + 527.0996558037i,
		556.0698047020 + 526.0027904925i, 553.0898991250 + 524.9400845633i, 550.4159734538 + 523.9212247086i,
	}},
}

const tolerance = 1e-12

func main() { nas.Main(parseClass, run) }

// run solves the problem, and rank 0 verifies the answers.
func run(ctx context.Context, c *collective.Comm, problem class, out *log.Logger) error {
	out.Printf("fft: class %s, %d x %d x %d grid, %d rank(s)", problem.name, problem.nx, problem.ny, problem.nz, c.Size())
	s := newSlab(c, problem.grid)
	if err := c.Barrier(ctx); err != nil { // keeps the setup of slower ranks off the clock
		return err
	}
	start := time.Now()
	checksums, err := solve(ctx, s, out)
	if err != nil || c.Rank() != 0 {
		return err
	}
	out.Printf("time       %.2f s", time.Since(start).Seconds())

	var worst float64
	for i, want := range problem.checksums {
		relativeError := cmplx.Abs(checksums[i]-want) / cmplx.Abs(want)
		if err := nas.Verify(fmt.Sprint("the checksum of step ", i+1), relativeError, tolerance); err != nil {
			return err
		}
		worst = max(worst, relativeError)
	}
	out.Printf("verified   relative error %.1e at most, within %.0e", worst, tolerance)
	return nil
}

func parseClass(args []string, out *log.Logger) (class, error) {
	flags := pflag.NewFlagSet("fft", pflag.ContinueOnError)
	name := flags.String("class", "S", "size of the problem: S, or W for twice the cells")
	flags.Usage = func() {
		out.Printf("Usage: gorun -n RANKS fft [flags]\n\nRuns and verifies the NAS benchmark FT.\n\n%s", flags.FlagUsages())
	}

	if err := flags.Parse(args); err != nil {
		return class{}, err
	}
	if flags.NArg() > 0 {
		return class{}, fmt.Errorf("unexpected argument %q: see --help", flags.Arg(0))
	}
	problem, known := classes[strings.ToUpper(*name)]
	if !known {
		return class{}, fmt.Errorf("--class %q: want S or W", *name)
	}
	return problem, nil
}
