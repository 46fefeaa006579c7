package main

import (
	"fmt"
	"log"
	"os"

	"github.com/spf13/pflag"
)

type options struct {
	grid
	steps, interval int
	tolerance       float64
	device, output  string
}

func parseOptions(args []string, ranks int, out *log.Logger) (options, error) {
	var o options
	flags := pflag.NewFlagSet("heat", pflag.ContinueOnError)
	flags.IntVar(&o.size, "size", 800, "rows and columns of the grid")
	flags.IntVar(&o.steps, "steps", 2000, "most time steps to take")
	flags.IntVar(&o.interval, "interval", 250, "steps between progress lines, each of which checks the residual")
	flags.Float64Var(&o.tolerance, "tolerance", 1e-9, "stop once the residual, the largest change in a step, is below this")
	flags.StringVar(&o.device, "device", "auto", "cpu, gpu, or auto for GPUs if every rank has one")
	flags.StringVar(&o.output, "output", "heat.png", "where to write a PNG of the final field; empty for none")
	flags.SortFlags = false
	flags.Usage = func() {
		out.Printf("Usage: gorun -n RANKS heat [flags]\n\nSolves the heat equation on a square.\n\n%s", flags.FlagUsages())
	}

	switch err := flags.Parse(args); {
	case err != nil:
		return o, err
	case flags.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q: see --help", flags.Arg(0))
	case o.size < ranks:
		return o, fmt.Errorf("--size %d: want at least %d, a row for each rank", o.size, ranks)
	case o.steps < 0:
		return o, fmt.Errorf("--steps %d: want 0 or more", o.steps)
	case o.interval < 1:
		return o, fmt.Errorf("--interval %d: want 1 or more", o.interval)
	case !(o.tolerance >= 0): // refuses NaN too
		return o, fmt.Errorf("--tolerance %g: want 0 or more", o.tolerance)
	case o.device != "auto" && o.device != "cpu" && o.device != "gpu":
		return o, fmt.Errorf("--device %q: want auto, cpu or gpu", o.device)
	}
	return o, nil
}

// checkMemory refuses a grid that will not fit, since Go cannot recover from that.
func checkMemory(size int) error {
	const bytesPerPoint = 3*8 + 1 // two time levels, the collected field and a pixel
	need := bytesPerPoint * float64(size) * float64(size)
	if have, known := availableMemory(); known && need > have {
		return fmt.Errorf("--size %d: needs %.4g GiB of memory, and %.4g GiB is available", size, need/(1<<30), have/(1<<30))
	}
	return nil
}

func availableMemory() (bytes float64, known bool) {
	// A file that cannot be read is empty, and so fails to scan.
	meminfo, _ := os.ReadFile("/proc/meminfo")
	var total, free, available, limit float64
	_, err := fmt.Sscanf(string(meminfo), "MemTotal: %f kB\nMemFree: %f kB\nMemAvailable: %f kB", &total, &free, &available)
	bytes = available * 1024
	container, _ := os.ReadFile("/sys/fs/cgroup/memory.max")
	if _, err := fmt.Sscan(string(container), &limit); err == nil {
		bytes = min(bytes, limit)
	}
	return bytes, err == nil
}
