package schedule

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/gorun-hpc/gorun/transport"
)

// shrunk returns thresholds under which no block is short, and a segment has two
// elements for each rank.
func shrunk(ranks, width, window int) *tuning {
	return &tuning{
		segment: 2 * ranks * width,
		piece:   2 * width,
		temp:    4 * ranks * width,
		window:  window,
	}
}

// A coverage is the methods that have been checked.
type coverage map[method]bool

func (c coverage) check(t *testing.T, j *job) cost {
	t.Helper()
	if j.Ranks > 1000 {
		runtime.GC() // so that this job reuses the last one's memory
	}
	m, got := check(t, j)
	c[m] = true
	return got
}

// checkShort checks that one element, under the real thresholds, takes O(lg p) steps and messages.
func (c coverage) checkShort(t *testing.T, rng *rand.Rand, f form, ranks, width int) {
	t.Helper()
	j := newJob(rng, &tuned, f, ranks, 1, width)
	if got := c.check(t, j); got.steps > lg(ranks)+1 || got.messages > 2*lg(ranks) {
		t.Fatalf("%v: costs %+v, which is not logarithmic", j, got)
	}
}

func (c coverage) requireAll(t *testing.T, kind transport.Kind) {
	t.Helper()
	for m := range bounds(&job{Problem: Problem{Ranks: 1}, tuning: &tuned}, 1) {
		if m.kind == kind && !c[m] {
			t.Errorf("%v by %v was not reached", m.kind, m.algorithm)
		}
	}
}

func TestEveryRankCount(t *testing.T) {
	t.Parallel()
	bruckAlways := tuned
	bruckAlways.bruckRanks = 1
	for ranks := 1; ranks <= 130; ranks++ {
		if brief && ranks > 17 && ranks != 33 && ranks != 70 {
			continue
		}
		t.Run(fmt.Sprint(ranks), func(t *testing.T) {
			rng, c := rand.New(rand.NewPCG(1, uint64(ranks))), coverage{}
			for _, f := range allForms() {
				width := []int{1, 3, 8, 256}[rng.IntN(4)]
				if !varies(f.kind) {
					c.checkShort(t, rng, f, ranks, width)
				}
				// Fewer elements than ranks, as many, uneven slices, and several segments.
				counts := []int{2 + rng.IntN(ranks), ranks + 1, ranks + 2 + rng.IntN(ranks), 2*ranks + 1 + rng.IntN(ranks)}
				switch {
				case f.kind == transport.Scatter || f.kind == transport.Gather:
					counts = []int{1, 2*ranks + 1}
				case f.kind.Scatters() || f.kind.Gathers():
					counts = []int{1, 2, 3}
				}
				if ranks <= 17 {
					c.check(t, newJob(rng, &bruckAlways, f, ranks, 3, 8))
					counts = append(counts, 0, ranks, 4*ranks+1)
				} else {
					counts = counts[rng.IntN(len(counts)):][:1]
				}
				for _, count := range counts {
					window := []int{2, 5, tuned.window}[rng.IntN(3)]
					c.check(t, newJob(rng, shrunk(ranks, width, window), f, ranks, count, width))
				}
			}
			for _, f := range allForms() {
				c.requireAll(t, f.kind)
			}
		})
	}
}

// These two move 4096² separate blocks, which takes seconds and a gigabyte for each method.
func TestThousandsOfRanksAllToAll(t *testing.T) {
	checkThousands(t, transport.ReduceScatter, transport.Alltoall)
}

func TestThousandsOfRanks(t *testing.T) {
	checkThousands(t, transport.Broadcast, transport.Reduce, transport.Allreduce, transport.Scan, transport.Exscan,
		transport.Scatter, transport.Gather, transport.Allgather,
		transport.Scatterv, transport.Gatherv, transport.Allgatherv, transport.Alltoallv)
}

// checkThousands runs each method of each kind once on 4,096 ranks.
func checkThousands(t *testing.T, kinds ...transport.Kind) {
	if brief {
		t.Skip("too slow under the race detector")
	}
	t.Parallel()
	const ranks = 4096
	for _, kind := range kinds {
		t.Run(kind.String(), func(t *testing.T) {
			rng, c := rand.New(rand.NewPCG(2, uint64(kind))), coverage{}
			short := func(order Order) { c.checkShort(t, rng, form{kind: kind, order: order}, ranks, 1) }
			long := func(order Order, count int) *job {
				return newJob(rng, shrunk(ranks, 1, tuned.window), form{kind: kind, order: order}, ranks, count, 1)
			}
			switch kind {
			case transport.Broadcast:
				short(Commutative)
				c.check(t, long(Commutative, ranks+5))
			case transport.Reduce, transport.Allreduce, transport.Scan, transport.Exscan:
				short(Associative)
				short(AtOnce)
				order := AtOnce
				if kind == transport.Reduce || kind == transport.Exscan {
					order = LeftToRight
				}
				c.check(t, long(order, 5))
				if !scans(kind) {
					c.check(t, long(Commutative, ranks/2+5))
				}
			case transport.ReduceScatter:
				short(Commutative)
				short(AtOnce)
				c.check(t, long(AtOnce, 1))
			case transport.Allgather:
				short(Commutative)
			case transport.Scatter, transport.Gather, transport.Alltoall:
				short(Commutative)
				c.check(t, long(Commutative, 1))
			default:
				j := long(Commutative, 1)
				j.Swaps = kind == transport.Alltoallv
				if !kind.Rooted() {
					j.length = j.skewed(3, 32)
				}
				c.check(t, j)
			}
			c.requireAll(t, kind)
		})
	}
}
