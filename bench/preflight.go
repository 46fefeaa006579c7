package main

import (
	"context"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/gorun-hpc/gorun/collective"
)

// preflight refuses, before anything is printed, what this job or machine cannot
// run. It returns a description of the job.
func (o *options) preflight(ctx context.Context, c *collective.Comm) (string, error) {
	if err := agree(ctx, c, o.checkJob(c)); err != nil {
		return "", err
	}
	about := fmt.Sprintf("ranks: %d", c.Size())
	if !o.usesGPU() {
		return about, nil
	}
	g, err := newGauge(ctx, c)
	if err != nil {
		return "", err
	}
	free, _, err := g.device.MemInfo()
	if err == nil {
		err = o.checkRoom(c.Size(), g.sharers, free, "GPU")
	}
	if err == nil && c.Rank() == 0 {
		err = o.series.create()
	}
	return fmt.Sprintf("%s, %d on rank 0's GPU (%s)", about, g.sharers, g.device.Name()), agree(ctx, c, err)
}

func (o *options) checkJob(c *collective.Comm) error {
	if o.root >= c.Size() {
		return usagef("-r %d: want a rank from 0 to %d", o.root, c.Size()-1)
	}
	for _, p := range o.patterns {
		if p.pair && c.Size() < 2 {
			return usagef("%v needs 2 ranks or more, and there is 1: start bench with gorun -n 2, or leave it out of --patterns", p)
		}
	}
	for _, m := range o.memories {
		if !m.onDevice() {
			if err := o.checkRoom(c.Size(), c.LocalSize(), availableHostMemory(), "host"); err != nil {
				return err
			}
		} else if _, err := c.GPU(); err != nil && o.compare {
			return usagef("--compare-gpu: %w", err)
		} else if err != nil {
			return usagef("--memory %v: %w", m, err)
		}
	}
	return nil
}

// checkRoom checks that the largest buffers of the ranks that share a memory fit in it.
func (o *options) checkRoom(ranks, sharers int, free int64, where string) error {
	size := slices.Max(o.sizes.all())
	for _, p := range o.patterns {
		// At worst, the root and the lowest ranks are among the sharers.
		blocks := 0
		for rank := range sharers {
			blocks += p.room(rank, ranks, 0)
		}
		what, need := p.name, float64(size)*float64(blocks) // may not fit an int
		if p.peak != nil {
			what = fmt.Sprintf("%d steps of %v", o.stepsOf(p), p)
			need = p.peak(float64(size), float64(o.stepsOf(p))) * float64(sharers)
		}
		need *= float64(o.buffersPerRank())
		if need > float64(free) && !p.empty && (p.runsOn(hostMemory) || where == "GPU") {
			return usagef("%s is too large: %s would need %.1f GiB of %s memory, and %.1f GiB is free",
				o.sizes.largestFlag(size), what, need/(1<<30), where, float64(free)/(1<<30))
		}
	}
	return nil
}

// availableHostMemory matters because a make that is too large ends the process
// rather than failing.
func availableHostMemory() int64 {
	available := int64(math.MaxInt64)
	if kib, ok := readNumber("/proc/meminfo", "MemAvailable:"); ok {
		available = kib << 10
	}
	if limit, ok := readNumber("/sys/fs/cgroup/memory.max", ""); ok { // a container's
		available = min(available, limit)
	}
	return available
}

// readNumber returns the number that follows label in a file.
func readNumber(path, label string) (n int64, ok bool) {
	text, err := os.ReadFile(path)
	if err != nil {
		return 0, false
	}
	_, rest, _ := strings.Cut(string(text), label)
	_, err = fmt.Sscan(rest, &n)
	return n, err == nil
}
