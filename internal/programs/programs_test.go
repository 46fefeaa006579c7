package programs

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/cuda/cudasim"
	"github.com/gorun-hpc/gorun/internal/cuda/cudatest"
	"github.com/gorun-hpc/gorun/internal/nccl/ncclsim"
	"github.com/gorun-hpc/gorun/internal/nccl/nccltest"
	"github.com/gorun-hpc/gorun/internal/ranktest"
	"github.com/gorun-hpc/gorun/internal/reexec"
)

// A configuration is a way to run a job, and the seeds that it gets by default.
type configuration struct {
	name    string
	launch  launcher
	options []collective.Option
	traits  Traits
	seeds   []uint64
	carries []counter // that must not stay at zero
}

type launcher func(ranktest.Job, *testing.T, ranktest.Func)

var (
	goroutines launcher = ranktest.Job.Goroutines
	processes  launcher = ranktest.Job.Processes
)

func simulated(j ranktest.Job, t *testing.T, fn ranktest.Func) { j.Simulated(t, fn) }

func simulatedPairs(j ranktest.Job, t *testing.T, fn ranktest.Func) {
	j.Machine = cudasim.Options{Devices: (j.Ranks + 1) / 2, PeerAccess: true}
	j.Simulated(t, fn)
}

func simulatedNCCL(j ranktest.Job, t *testing.T, fn ranktest.Func) {
	nccltest.Simulated(t, j, ncclsim.Options{}, fn)
}

func realNCCL(j ranktest.Job, t *testing.T, fn ranktest.Func) { nccltest.Real(t, j).Processes(t, fn) }

// A counter picks a number from a rank's Stats.
type counter struct {
	name string
	of   func(collective.Stats) int64
}

func messages(transport string) counter {
	return counter{"messages on " + transport, func(s collective.Stats) int64 { return s.Transports[transport].Sent }}
}

func collectives(transport string) counter {
	return counter{"collectives on " + transport, func(s collective.Stats) int64 { return s.Transports[transport].Collective }}
}

func configurations() []configuration {
	type options = []collective.Option
	var (
		host      = func(r Rounding) Traits { return Traits{MaxRanks: 14, Steps: 130, Rounding: r} }
		simulator = func(r Rounding) Traits { return Traits{MaxRanks: 9, Steps: 80, GPU: true, Dawdles: true, Rounding: r} }
		card      = func(r Rounding) Traits { return Traits{MaxRanks: 4, Steps: 150, GPU: true, Rounding: r} }
		sweep     = func(t Traits, greatest int) Traits {
			t.MaxRanks, t.Steps, t.Sweep = min(t.MaxRanks, 6), 0, greatest
			return t
		}

		twoCopies    = options{collective.WithSingleCopy(false)}
		reproducible = collective.WithReproducible(true)
		noNCCL       = collective.WithNCCLComms(0)
		apart        = options{noNCCL, collective.WithPretendGPUPerRank(true)}
		bouncing     = options{collective.WithIPCCacheEntries(0), collective.WithBounceBytes(2 << 20)}
		evicting     = options{noNCCL, collective.WithIPCCacheEntries(5)}
		staged       = options{collective.WithGPUMode(collective.Staged)}

		shm        = []counter{messages("shm"), collectives("shm")}
		singleCopy = append(shm, counter{"single copies", func(s collective.Stats) int64 { return s.Transports["shm"].SingleCopy }})
		schedules  = []counter{collectives("schedule")}
		cudaipc    = []counter{messages("cudaipc"), collectives("cudaipc")}
		bounce     = append(cudaipc, counter{"the bounce buffer", func(s collective.Stats) int64 { return s.IPCCache.Bounces }})
		staging    = []counter{messages("staging"), collectives("staging")}
		nccl       = []counter{collectives("nccl")}
	)
	return []configuration{
		{"shm", goroutines, nil, host(RankOrder), []uint64{0, 1, 4, 13}, singleCopy},
		{"shm-processes", processes, nil, host(RankOrder), []uint64{2, 6}, singleCopy},
		{"shm-sweep", goroutines, nil, sweep(host(RankOrder), 20), []uint64{2}, singleCopy},
		{"two-copies", goroutines, twoCopies, host(RankOrder), []uint64{15, 22}, shm},
		{"two-copies-processes", processes, twoCopies, host(RankOrder), []uint64{17}, shm},
		{"schedules", goroutines, options{ranktest.Scheduled()}, host(AnyOrder), []uint64{30, 35, 40}, schedules},
		{"schedules-processes", processes, options{ranktest.Scheduled()}, host(AnyOrder), []uint64{32}, schedules},
		{"schedules-sweep", goroutines, options{ranktest.Scheduled()}, sweep(host(AnyOrder), 22), []uint64{1}, schedules},
		{"reproducible", goroutines, options{reproducible, ranktest.Scheduled()}, host(Reproducible), []uint64{45, 52}, schedules},

		{"sim-cudaipc", simulated, nil, simulator(RankOrder), []uint64{100, 103}, cudaipc},
		{"sim-gpu-per-rank", simulated, apart, simulator(RankOrder), []uint64{110}, cudaipc},
		{"sim-pairs", simulatedPairs, evicting, simulator(RankOrder), []uint64{123}, cudaipc},
		{"sim-bounce", simulated, bouncing, simulator(RankOrder), []uint64{128}, bounce},
		{"sim-bounce-sweep", simulated, bouncing, sweep(simulator(RankOrder), 20), []uint64{1}, bounce},
		{"sim-staged", simulated, staged, simulator(RankOrder), []uint64{137}, staging},
		{"sim-staged-sweep", simulated, staged, sweep(simulator(RankOrder), 20), []uint64{7}, staging},
		{"sim-nccl", simulatedNCCL, nil, simulator(Prescaled), []uint64{147}, nccl},
		{"sim-nccl-reproducible", simulatedNCCL, options{reproducible}, simulator(Reproducible), []uint64{155}, nccl},

		{"real-cudaipc", processes, nil, card(RankOrder), []uint64{202}, cudaipc},
		{"real-sweep", processes, nil, sweep(card(RankOrder), 23), []uint64{1}, cudaipc},
		{"real-goroutines", goroutines, nil, card(RankOrder), []uint64{207}, cudaipc},
		{"real-gpu-per-rank", processes, apart, card(RankOrder), []uint64{210}, cudaipc},
		{"real-bounce", processes, bouncing, card(RankOrder), []uint64{214}, bounce},
		{"real-bounce-sweep", processes, bouncing[:1], sweep(card(RankOrder), 23), []uint64{5}, bounce},
		{"real-staged", processes, staged, card(RankOrder), []uint64{217}, staging},
		{"real-nccl", realNCCL, nil, card(Prescaled), []uint64{221}, nccl},
	}
}

func TestPrograms(t *testing.T) {
	chosen := chosenSeeds(t)
	for _, c := range configurations() {
		t.Run(c.name, func(t *testing.T) {
			if strings.HasPrefix(c.name, "real") {
				cudatest.Real(t)
			}
			if chosen != nil {
				c.seeds, c.carries = chosen, nil // a program may happen to avoid a transport
			}
			for _, seed := range c.seeds {
				t.Run(fmt.Sprint(seed), func(t *testing.T) { c.run(t, seed) })
			}
		})
	}
}

func (c configuration) run(t *testing.T, seed uint64) {
	if !reexec.IsRank() {
		// This comes first and is not left to t, since a crash would lose it.
		again := fmt.Sprintf("GORUN_TEST_SEED=%d go test ./internal/programs -run 'TestPrograms/^%s$'", seed, c.name)
		fmt.Println(again)
		t.Cleanup(func() {
			if t.Failed() {
				t.Log("to run this program again:", again)
			}
		})
	}
	p := Generate(seed, c.traits)
	c.launch(ranktest.Job{Ranks: p.Ranks, Options: c.options, Define: cudatest.DefineDawdle}, t, func(ctx context.Context, world *collective.Comm) error {
		if err := p.Run(ctx, world); err != nil || p.Ranks == 1 {
			return err
		}
		stats := world.Stats()
		for _, counter := range c.carries {
			if total, err := collective.AllreduceValue(ctx, world, counter.of(stats), collective.Sum); err != nil {
				return err
			} else if total == 0 {
				return fmt.Errorf("the program made no use of %s", counter.name)
			}
		}
		return nil
	})
}

// chosenSeeds returns those that the environment asks for, or nil.
func chosenSeeds(t *testing.T) []uint64 {
	set := false
	number := func(variable string, otherwise uint64) uint64 {
		text := os.Getenv(variable)
		if text == "" {
			return otherwise
		}
		n, err := strconv.ParseUint(text, 10, 32)
		if err != nil {
			t.Fatalf("%s: %v", variable, err)
		}
		set = true
		return n
	}
	first, count := number("GORUN_TEST_SEED", 0), number("GORUN_TEST_PROGRAMS", 1)
	if !set {
		return nil
	}
	return times(int(count), func(i int) uint64 { return first + uint64(i) })
}
