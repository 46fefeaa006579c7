package main

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/gpu"
	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/ranktest"
	"github.com/gorun-hpc/gorun/internal/setup"
)

// train runs main in three processes, and returns their lines, tagged by rank.
func train(t *testing.T, args string) (string, error) {
	return ranktest.Job{Ranks: 3}.Launch(t, func() {
		os.Args = strings.Fields("train --device=cpu " + args)
		main()
	})
}

func TestLossFalls(t *testing.T) {
	output, err := train(t, "--batch=48 --steps=450")
	var losses []float64
	for _, match := range regexp.MustCompile(`held-out loss (.*)`).FindAllStringSubmatch(output, -1) {
		loss, _ := strconv.ParseFloat(match[1], 64)
		losses = append(losses, loss)
	}
	if err != nil || len(losses) != 6 || !(0 < losses[5] && losses[5] < losses[0]/10) {
		t.Errorf("want six losses that fall to a tenth, got %v and:\n%s", err, output)
	}
}

func TestHelp(t *testing.T) {
	if output, err := train(t, "--help"); err != nil || strings.Count(output, "--rate") != 1 {
		t.Errorf("want the usage once, got %v and:\n%s", err, output)
	}
}

func TestBadInputGetsOneMessage(t *testing.T) {
	for i, bad := range []struct{ args, want string }{
		{"--batch=100", "--batch 100 does not divide among 3 ranks: try 99"},
		{"--batch=2", "try 3"},
		{"--batch=0", "--batch 0: "},
		{"--batch=3000000000000", "want 1 to 65536"},
		{"--steps=-1", "--steps -1: "},
		{"--rate=NaN", "--rate NaN: "},
		{"--rate=1e30 --batch=3 --steps=20", "training diverged"},
		{"--device=tpu", `--device "tpu": `},
		{"--epochs=9", "unknown flag: --epochs"},
		{"100", `unexpected argument "100"`},
	} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			if output, err := train(t, bad.args); err == nil || strings.Count(output, bad.want) != 1 {
				t.Errorf("%s: want failure and %q once, got %v and:\n%s", bad.args, bad.want, err, output)
			}
		})
	}
}

func TestAutoNeedsAGPUOnEveryRank(t *testing.T) {
	for missing, want := range map[int]string{-1: "GPU (", 1: "CPUs"} {
		job := ranktest.Job{Ranks: 3, Options: []collective.Option{func(s *setup.Setup) {
			simulated := s.Driver
			s.Driver = func(rank int) (cuda.Driver, error) {
				if rank == missing {
					return nil, gpu.ErrNoGPU
				}
				return simulated(rank)
			}
		}}}
		job.Simulated(t, onDevice("auto", func(_ context.Context, _ *collective.Comm, d device) error {
			if !strings.HasPrefix(d.String(), want) {
				return fmt.Errorf("got %v, want %s", d, want)
			}
			return nil
		}))
	}
}
