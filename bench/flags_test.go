package main

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/gorun-hpc/gorun/gpu"
	"github.com/gorun-hpc/gorun/internal/ranktest"
)

func TestSizes(t *testing.T) {
	for args, want := range map[string][]int{
		"-b 1K -e 5K -f 2":                    {1024, 2048, 4096},
		"-b 16M":                              {16 << 20},
		"--sizes 1M,8":                        {1 << 20, 8},
		"-d complex128 -e 128":                {16, 128},
		"-d uint8 -b 1 -e 9 -f 3":             {1, 3, 9},
		"-e 8000000T -f 4611686018427387904":  {8},
		"--compare-gpu -b 64 -e 64 -d double": {64},
	} {
		if got := mustParse(t, args).sizes.all(); !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", args, got, want)
		}
	}
}

func TestBadInput(t *testing.T) {
	for args, want := range map[string]string{
		"--patterns halo,ring":               `"--patterns" flag: "ring" is unknown`,
		"--patterns=":                        `"--patterns" flag: "" is unknown`,
		"--memory disk":                      `"--memory" flag: "disk" is unknown`,
		"-d int7":                            `"-d, --datatype" flag: "int7" is unknown`,
		"-o avg":                             `"-o, --op" flag: "avg" is unknown`,
		"-o xor":                             "-o xor does not fit -d float32",
		"-d bool":                            "-o sum does not fit -d bool: want one of and, or, xor",
		"--sizes 8,0":                        `"8,0" for "--sizes" flag: a size must be more than 0`,
		"-b -8":                              `"-8" for "-b, --minbytes"`,
		"-e 99999999999T":                    `"99999999999T" for "-e, --maxbytes"`,
		"--sizes 8,6":                        "--sizes 6B is not a multiple of the 4 bytes in a float32",
		"-b 12 -d int8,double":               "-b 12B is not a multiple of the 8 bytes in a float64",
		"-b 2K -e 1K":                        "-b 2KiB is larger than -e 1KiB",
		"-f 1":                               `"1" for "-f, --stepfactor" flag: want a whole number, at least 2`,
		"-n 0":                               `"0" for "-n, --iters"`,
		"-w -1":                              `"-1" for "-w, --warmup_iters"`,
		"--steps 0":                          `"0" for "--steps"`,
		"--sizes 8 -e 1K":                    "--sizes 8B cannot be combined",
		"--compare-gpu --memory alloc":       "--memory alloc cannot be combined",
		"--patterns churn":                   "--patterns churn needs --memory aware or staged",
		"--patterns all,drop":                "--patterns drop needs --memory aware or staged, not host",
		"--patterns reclaim --memory staged": "--patterns reclaim needs --memory aware, not staged",
		"--patterns reclaim --compare-gpu":   "reclaim cannot be combined with --compare-gpu",
		"--free cuda":                        `"--free" flag: "cuda" is unknown`,
		"--free driver":                      "--free driver needs churn, drop or resize",
		"--series a.csv --memory aware":      "--series a.csv needs --patterns resize",
		"--series . --memory aware --patterns resize": "--series: open .: is a directory",
		"--memory aware --patterns drop --steps 99":   "-e 16MiB is too large: 99 steps of drop would need 12.5 GiB",
		"--patterns halo gather":                      `unexpected argument "gather"`,
		"--fast":                                      "unknown flag: --fast",
		"-r 2":                                        "-r 2: want a rank from 0 to 1",
		"--sizes 8000000T":                            "--sizes 8000000TiB is too large",
		"-e 1000T --memory alloc":                     "-e 1000TiB is too large",
		"--sizes 2G --memory staged":                  "--sizes 2GiB is too large: latency would need 8.0 GiB of GPU memory",
	} {
		var output string
		o, err := parseArgs(strings.Fields(args))
		if err == nil {
			output, err = simulate(t, ranktest.Job{Ranks: 2}, o)
		}
		_, isUsage := errors.AsType[usageError](err)
		if !isUsage || output != "" || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s: got the output %q and the error %q, want one usage error with %q", args, output, err, want)
		}
	}
}

func TestRefusalIsPrintedOnce(t *testing.T) {
	for name, test := range map[string]struct {
		ranks      int
		args, want string
	}{
		"flag":     {3, "-f 1", "--stepfactor"},
		"root":     {3, "-r 3", "-r 3"},
		"one rank": {1, "--patterns halo,stream", "stream needs 2 ranks"},
		"no GPU":   {3, "--memory host,aware", "--memory aware: "},
	} {
		t.Run(name, func(t *testing.T) {
			if name == "no GPU" && gpu.Count() > 0 {
				t.Skip("this machine has a GPU")
			}
			lines, err := launch(t, test.ranks, test.args)
			if err == nil || !strings.Contains(err.Error(), "status 2") || len(lines) != 1 || !strings.Contains(lines[0], test.want) {
				t.Errorf("got %q and %v, want one line with %q and status 2", lines, err, test.want)
			}
		})
	}
}

func TestHelpIsPrintedOnce(t *testing.T) {
	lines, err := launch(t, 2, "--help")
	if got := strings.ReplaceAll(strings.Join(lines, ""), "[0] ", ""); err != nil || got != helpText() {
		t.Errorf("got %v and:\n%s", err, got)
	}
}
