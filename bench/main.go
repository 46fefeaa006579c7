// Bench times gorun's messages and collectives, and checks every result.
//
//	gorun -n 2 ./bench --patterns latency,allreduce --sizes 8,1M
//	gorun -n 2 ./bench --compare-gpu
//
// docs/bench.md describes its flags, columns and method.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/pflag"

	"github.com/gorun-hpc/gorun/collective"
)

func main() { os.Exit(command(os.Args[1:])) }

// command runs one rank, and returns its exit status.
func command(args []string) int {
	opts, err := parseArgs(args)
	if err == nil {
		b := bench{options: opts, connect: connect, stdout: os.Stdout, stderr: os.Stderr}
		err = b.run(context.Background())
	} else if rank := os.Getenv("GORUN_RANK"); rank != "" && rank != "0" {
		err = errToldElsewhere // all ranks have the same arguments
	} else if errors.Is(err, pflag.ErrHelp) {
		_, err = io.WriteString(os.Stdout, helpText())
	}

	// A rank with nothing to say succeeds, so that gorun names the one that spoke.
	if err == nil || errors.Is(err, errToldElsewhere) {
		return 0
	}
	fmt.Fprintln(os.Stderr, "bench:", err)
	if _, ok := errors.AsType[usageError](err); ok {
		return 2
	}
	return 1
}

// connect calls body with a Comm of its own.
func connect(ctx context.Context, body rankFunc, opts ...collective.Option) error {
	c, err := collective.Init(ctx, opts...)
	if err != nil {
		return err
	}
	if err := body(ctx, c); err != nil {
		_ = c.Close() // the first error is the cause
		return err
	}
	return c.Close()
}
