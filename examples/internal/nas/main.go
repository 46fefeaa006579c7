package nas

import (
	"context"
	"errors"
	"io"
	"log"
	"os"

	"github.com/spf13/pflag"

	"github.com/gorun-hpc/gorun/collective"
)

// Main is collective.Main for a program with flags. Only on rank 0 does out print.
func Main[Options any](
	parse func(args []string, out *log.Logger) (Options, error),
	run func(ctx context.Context, c *collective.Comm, opts Options, out *log.Logger) error,
) {
	collective.Main(func(ctx context.Context, c *collective.Comm) error {
		out := log.New(io.Discard, "", 0)
		if c.Rank() == 0 {
			out.SetOutput(os.Stdout)
		}
		opts, err := parse(os.Args[1:], out)
		if err != nil {
			if c.Rank() != 0 || errors.Is(err, pflag.ErrHelp) {
				return nil // all ranks have the same flags, and one message will do
			}
			return err
		}
		return run(ctx, c, opts, out)
	})
}
