package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/gorun-hpc/gorun/internal/elem"
)

// options is the command line, with defaults filled in.
type options struct {
	patterns []*pattern
	memories []*memory
	elements []*element
	ops      []reduction
	sizes    sizeFlags
	root     int
	calls    int // in a batch; 0 calibrates
	warmup   int
	steps    int // of a campaign; 0 leaves it to the pattern
	frees    []freeing
	series   seriesFile
	rewrite  bool
	csv      bool
	compare  bool

	// patience is how long reclaim waits for memory before it fails.
	patience time.Duration
}

// The defaults of --compare-gpu, which should take seconds.
var (
	comparePatterns = []*pattern{latency, halo, allreduce, broadcast, churn}
	compareSizes    = []int{16, 64 << 10, 1 << 20, 16 << 20}
)

const compareSteps = 100

func defaultOptions() *options {
	return &options{
		memories: []*memory{hostMemory},
		elements: []*element{float32Element},
		ops:      reductions[:1],
		sizes:    sizeFlags{smallest: 8, largest: 16 << 20, factor: 8},
		warmup:   3,
		frees:    []freeing{byGorun},
		patience: 2 * time.Second,
	}
}

// parseArgs returns pflag.ErrHelp or a usageError if there is nothing to run.
func parseArgs(args []string) (*options, error) {
	o := defaultOptions()
	flags := o.flagSet()
	switch err := flags.Parse(args); {
	case errors.Is(err, pflag.ErrHelp):
		return nil, err
	case err != nil:
		return nil, usageError{err}
	case flags.NArg() > 0:
		return nil, usagef("unexpected argument %q: bench takes only flags, and commas separate a list", flags.Arg(0))
	}
	if err := o.complete(flags.Changed); err != nil {
		return nil, err
	}
	return o, nil
}

func (o *options) flagSet() *pflag.FlagSet {
	flags := pflag.NewFlagSet("bench", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.SortFlags = false
	flags.Func("patterns", "`LIST` of "+names(patterns)+" (default all), and of "+names(extraPatterns),
		listOf(&o.patterns, patterns, extraPatterns...))
	flags.Func("memory", "`LIST` of "+names(memories)+" (default host)", listOf(&o.memories, memories))
	flags.FuncP("minbytes", "b", "smallest `SIZE` (default 8, or one element)", sizeOf(&o.sizes.smallest))
	flags.FuncP("maxbytes", "e", "largest `SIZE` (default 16M)", sizeOf(&o.sizes.largest))
	flags.FuncP("stepfactor", "f", "multiply the size by `N` for each row (default 8)", atLeast(&o.sizes.factor, 2))
	flags.Func("sizes", "`LIST` of sizes, in place of -b, -e and -f", o.sizes.setList)
	flags.FuncP("iters", "n", "`N` calls in each batch (default: as many as take 10 ms)", atLeast(&o.calls, 1))
	flags.FuncP("warmup_iters", "w", "`N` calls before timing (default 3)", atLeast(&o.warmup, 0))
	flags.FuncP("datatype", "d", "`LIST` of "+names(elements)+" (default float32)", listOf(&o.elements, elements))
	flags.FuncP("op", "o", "`LIST` of "+names(reductions)+" (default sum)", listOf(&o.ops, reductions))
	flags.FuncP("root", "r", "`RANK` at the root of rooted collectives (default 0)", atLeast(&o.root, 0))
	flags.FuncP("ngpus", "g", "`N` GPUs for each rank, which can only be 1", func(text string) error {
		if text != "1" {
			return errors.New("a rank uses one GPU: start more ranks with gorun -n")
		}
		return nil
	})
	flags.FuncP("check", "c", "`N` is ignored: results are always checked", atLeast(new(int), 0))
	flags.Func("steps", "`N` steps of churn, drop, resize and reclaim (default 1000, 25, 60 and 10)", atLeast(&o.steps, 1))
	flags.Func("free", "`LIST` of who frees in churn, drop and resize: gorun (default), or driver for a plain cuMemFree",
		listOf(&o.frees, freeings))
	flags.StringVar((*string)(&o.series), "series", "", "write the GPU memory at each step of resize to `FILE`, as CSV for bench/plot")
	flags.BoolVar(&o.rewrite, "rewrite", false, "rewrite the send buffer before each call, and count that in the time")
	flags.BoolVar(&o.compare, "compare-gpu", false, "put aware and staged side by side, in time and in GPU memory")
	flags.BoolVar(&o.csv, "csv", false, "print CSV")
	return flags
}

// complete sets the defaults that depend on other flags, and checks that the
// flags go together.
func (o *options) complete(given func(flag string) bool) error {
	swept := given("minbytes") || given("maxbytes") || given("stepfactor")
	if swept && given("sizes") {
		return usagef("--sizes %s cannot be combined with -b, -e or -f", formatSizes(o.sizes.list))
	}
	if o.compare {
		if given("memory") {
			return usagef("--memory %s cannot be combined with --compare-gpu, which runs aware and staged", names(o.memories))
		}
		o.memories = []*memory{awareMemory, stagedMemory}
		if !given("patterns") {
			o.patterns = comparePatterns
		}
		if !swept && !given("sizes") {
			o.sizes.list = compareSizes
		}
	}
	if o.patterns == nil {
		o.patterns = patterns
	}
	if err := o.checkPatterns(given); err != nil {
		return err
	}
	reduces := slices.ContainsFunc(o.patterns, func(p *pattern) bool { return p.reduces })
	if reduces || given("op") {
		if err := o.checkOps(); err != nil {
			return err
		}
	}
	widest := slices.MaxFunc(o.elements, func(a, b *element) int { return a.Size() - b.Size() })
	if !given("minbytes") {
		o.sizes.smallest = max(o.sizes.smallest, widest.Size())
	}
	return o.sizes.check(widest.Type)
}

// checkPatterns refuses a pattern that cannot run, and a flag that no pattern heeds.
func (o *options) checkPatterns(given func(flag string) bool) error {
	all := !slices.ContainsFunc(patterns, func(p *pattern) bool { return !slices.Contains(o.patterns, p) })
	frees := false
	for _, p := range o.patterns {
		switch runs := slices.ContainsFunc(o.memories, p.runsOn); {
		case o.compare && !p.runsOn(stagedMemory):
			return usagef("--patterns %v cannot be combined with --compare-gpu: it needs --memory aware", p)
		case runs:
			frees = frees || p.campaign != nil && !p.timesReturn
		case !all || p.extra(): // "all" means all that the memory allows
			return usagef("--patterns %v needs --memory %s, not %s", p, strings.ReplaceAll(names(p.memories), ",", " or"), names(o.memories))
		}
	}
	if given("free") && !frees {
		return usagef("--free %s needs churn, drop or resize, on device memory", names(o.frees))
	}
	if o.series != "" && !slices.Contains(o.patterns, resize) {
		return usagef("--series %s needs --patterns resize", o.series)
	}
	return nil
}

func (o *options) stepsOf(p *pattern) int {
	switch {
	case o.steps > 0:
		return o.steps
	case o.compare:
		return min(p.steps, compareSteps)
	}
	return p.steps
}

// checkOps lets lists hold pairs that do not fit, as long as one pair does.
func (o *options) checkOps() error {
	var fitting []reduction
	for _, op := range reductions {
		if slices.ContainsFunc(o.elements, func(e *element) bool { return op.Fits(e.Type) }) {
			if slices.Contains(o.ops, op) {
				return nil
			}
			fitting = append(fitting, op)
		}
	}
	return usagef("-o %s does not fit -d %s: want one of %s", names(o.ops), names(o.elements), names(fitting))
}

func (o *options) usesGPU() bool { return slices.ContainsFunc(o.memories, (*memory).onDevice) }

// synonyms are the names that nccl-tests has for types.
var synonyms = map[string]elem.Type{"half": elem.TypeFloat16, "float": elem.TypeFloat32, "double": elem.TypeFloat64}

// A choice is one of the values that a flag takes by name.
type choice interface {
	comparable
	fmt.Stringer
}

// listOf returns a flag's parser for choices by name. "all" stands for those of all.
func listOf[T choice](list *[]T, all []T, others ...T) func(string) error {
	choices := slices.Concat(all, others)
	return func(text string) error {
		*list = nil
		for word := range strings.SplitSeq(text, ",") {
			name := strings.ToLower(strings.TrimSpace(word))
			if t, ok := synonyms[name]; ok {
				name = t.String()
			}
			switch i := slices.IndexFunc(choices, func(c T) bool { return c.String() == name }); {
			case name == "all":
				*list = slices.Concat(all, slices.DeleteFunc(*list, func(c T) bool { return slices.Contains(all, c) }))
			case i < 0:
				return fmt.Errorf("%q is unknown: want all, or some of %s", word, names(choices))
			case !slices.Contains(*list, choices[i]):
				*list = append(*list, choices[i])
			}
		}
		return nil
	}
}

func names[T choice](list []T) string {
	words := make([]string, len(list))
	for i, item := range list {
		words[i] = item.String()
	}
	return strings.Join(words, ", ")
}

// atLeast returns a flag's parser for a whole number.
func atLeast(n *int, least int) func(string) error {
	return func(text string) (err error) {
		if *n, err = strconv.Atoi(text); err != nil || *n < least {
			return fmt.Errorf("want a whole number, at least %d", least)
		}
		return nil
	}
}

func helpText() string {
	return `Usage: gorun -n N ./bench [flags]

Times gorun's messages and collectives, and checks every element that arrives.

  gorun -n 2 ./bench --patterns latency,halo --memory host,alloc
  gorun -n 8 ./bench --patterns allreduce -b 1K -e 64M -f 4 --csv
  gorun -n 2 ./bench --compare-gpu
  gorun -n 2 ./bench --patterns drop,resize,reclaim --memory aware --free all

Flags:
` + defaultOptions().flagSet().FlagUsagesWrapped(92) + `
A LIST is separated by commas, or is "all". A SIZE, such as 8, 1K or 16M, is the bytes
in one message, or in one rank's part of a collective.

The exit status is 1 if a result is wrong or a call fails, and 2 for bad usage.
`
}
