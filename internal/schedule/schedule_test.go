package schedule

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gorun-hpc/gorun/transport"
)

const widest = 1<<20 - 1

func TestThresholds(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 0))
	for _, c := range []struct {
		form
		ranks, width, count int // the most that is short
		short, long         algorithm
	}{
		{form{kind: transport.Broadcast}, 11, 1, 8 << 10, tree, circulant},
		{form{kind: transport.Scatter}, 11, 1, 1 << 10, tree, direct},
		{form{kind: transport.Gather}, 11, 1, 1 << 10, tree, direct},
		{form{kind: transport.Alltoall}, 8, 1, 256, bruck, direct},
		{form{kind: transport.Alltoall}, 7, 1, 256, direct, direct},
		{form{kind: transport.ReduceScatter}, 11, 4, 64, circulant, circulant},
		{form{kind: transport.ReduceScatter, order: Associative}, 11, 4, 64, bruck, direct},
		{form{kind: transport.Reduce}, 11, 8, 1 << 10, tree, circulant},
		{form{kind: transport.Reduce, order: Associative}, 11, 8, 1 << 10, tree, direct},
		{form{kind: transport.Reduce, order: AtOnce}, 11, 2, 512, gathered, direct},
		{form{kind: transport.Allreduce}, 11, 8, 1 << 10, doubling, circulant},
		{form{kind: transport.Allreduce, order: Associative}, 11, 8, 1 << 10, doubling, direct},
		{form{kind: transport.Allreduce, order: Associative}, 60, 256, 40, doubling, direct},
		{form{kind: transport.Allreduce, order: LeftToRight}, 11, 8, 128, gathered, direct},
		{form{kind: transport.Allreduce}, 11, widest, 10, circulant, direct},
		{form{kind: transport.Scan}, 11, 8, 1 << 10, doubling, direct},
		{form{kind: transport.Scan, order: AtOnce}, 11, 8, 128, gathered, direct},
		{form{kind: transport.Exscan}, 11, 8, 1 << 10, doubling, direct},
		{form{kind: transport.Exscan, order: LeftToRight}, 11, 8, 128, gathered, direct},
	} {
		for i, want := range []algorithm{c.short, c.short, c.long} {
			j := newJob(rng, &tuned, c.form, c.ranks, c.count-1+i, c.width)
			if m, _ := check(t, j); m.algorithm != want {
				t.Errorf("%v: want %v", j, want)
			}
		}
	}
}

func TestEndsOfSegments(t *testing.T) {
	rng := rand.New(rand.NewPCG(4, 0))
	for _, f := range allForms() {
		for _, ranks := range []int{1, 2, 3, 6, 35} {
			for _, width := range []int{100_000, 1 << 18, widest} {
				if brief && ranks > 6 {
					continue
				}
				long := newJob(rng, &tuned, f, ranks, 1<<20, width)
				stride := tuned.stride(&long.Problem, long.algorithm())
				for _, count := range []int{stride - 1, stride, stride + 1, 2*stride + 1} {
					check(t, newJob(rng, &tuned, f, ranks, count, width))
				}
			}
		}
	}
}

func TestBlocksPast4GiB(t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 0))
	for _, f := range allForms() {
		j := newJob(rng, &tuned, f, 3, 1<<32/widest+3, widest)
		if varies(f.kind) {
			j.length = func(int, int) int { return j.Count }
		}
		check(t, j)
	}
}

// Memory of narrow elements is too long to simulate. The first and the last
// stretch are audited, and the first stands for those between.
func TestLongBlocksMoveFewestBytes(t *testing.T) {
	rng := rand.New(rand.NewPCG(6, 0))
	for _, f := range allForms() {
		for _, ranks := range []int{2, 3, 7, 33, 130, 4096} {
			for _, width := range []int{1, 24, widest} {
				quadratic := scans(f.kind) && f.order == AtOnce
				if varies(f.kind) || width > 1 && !f.kind.Reduces() || ranks > 130 && (brief || quadratic && width > 1) {
					continue
				}
				j := newJob(rng, &tuned, f, ranks, 1<<33/width+8, width)
				n := j.Count * width
				most := 2*n - 2*n/ranks + 2*ranks*width
				if f.kind.Scatters() || f.kind.Gathers() {
					most = (ranks - 1) * n
				}
				for _, rank := range []int{j.Root, rng.IntN(ranks)} {
					if got := busierDirection(t, j, rank); got > most {
						t.Errorf("%v: rank %d moves %d bytes, want at most %d", j, rank, got, most)
					}
				}
			}
		}
	}
}

func busierDirection(t *testing.T, j *job, rank int) int {
	var s Schedule
	a := newAuditor(j, rank)
	turns := tuned.turns(&a.Problem, j.algorithm())
	stretch := func(i int) {
		for turn := range turns {
			s.Build(&a.Problem, i*turns+turn)
			if err := a.audit(&s); err != nil {
				t.Fatalf("%v: rank %d, stretch %d: %v", j, rank, i, err)
			}
		}
	}
	last := a.Segments()/turns - 1
	stretch(0)
	a.sent.bytes *= last
	a.received.bytes *= last
	stretch(last)
	return max(a.sent.bytes, a.received.bytes)
}

// Bundles must give way before they outgrow Temp.
func TestShortBlocksOnVeryManyRanks(t *testing.T) {
	rng := rand.New(rand.NewPCG(7, 0))
	var s Schedule
	for _, f := range allForms() {
		if varies(f.kind) || scans(f.kind) && f.order == AtOnce {
			continue
		}
		j := newJob(rng, &tuned, f, 70_000, 32, 8)
		a := newAuditor(j, j.Root)
		s.Build(&a.Problem, 0)
		if err := a.audit(&s); err != nil {
			t.Errorf("%v: %v", j, err)
		}
	}
}

func TestAllgathervSpreadsOneLongPart(t *testing.T) {
	const ranks, long = 100, 1000
	j := newJob(rand.New(rand.NewPCG(8, 0)), &tuned, form{kind: transport.Allgatherv}, ranks, long, 1)
	j.length = func(from, _ int) int {
		if from == 41 {
			return long
		}
		return 0
	}
	if _, got := check(t, j); got != (cost{lg(ranks), lg(ranks), lg(ranks) * long}) {
		t.Errorf("costs %+v, want those of a binomial tree", got)
	}
}

// Ranks compare their calls with an Allreduce of one element, which must match
// whatever each of them thinks that its width is.
func TestOneElementHasOnePattern(t *testing.T) {
	pattern := func(p Problem) (peers []int) {
		if p.Segments() != 1 {
			t.Fatalf("%+v has %d segments", p, p.Segments())
		}
		var s Schedule
		s.Build(&p, 0)
		for _, step := range s.Steps {
			peers = append(peers, len(step.Sends), len(step.Recvs))
			for _, m := range slices.Concat(step.Sends, step.Recvs) {
				peers = append(peers, m.Peer)
			}
		}
		return peers
	}
	for _, ranks := range []int{1, 2, 3, 13, 130, 4096, 70_000} {
		for rank := 0; rank < ranks; rank += 1 + ranks/50 {
			p := Problem{Kind: transport.Allreduce, Rank: rank, Ranks: ranks, Count: 1, Width: 1}
			want := pattern(p)
			for _, p.Width = range []int{8, 255, 256, widest} {
				if got := pattern(p); !slices.Equal(got, want) {
					t.Fatalf("%+v has pattern %v, want %v", p, got, want)
				}
			}
		}
	}
}

func TestBuildDoesNotAllocate(t *testing.T) {
	rng := rand.New(rand.NewPCG(9, 0))
	var problems []Problem
	for _, f := range allForms() {
		for _, count := range []int{1, 1 << 22} {
			j := newJob(rng, &tuned, f, 37, count, 4)
			problems = append(problems, j.problem(j.Root), j.problem(18))
		}
	}
	var s Schedule
	if n := testing.AllocsPerRun(3, func() {
		for i := range problems {
			if p := &problems[i]; p.Segments() > 0 {
				s.Build(p, 0)
				s.Build(p, p.Segments()-1)
			}
		}
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkBuild(b *testing.B) {
	for _, kind := range []transport.Kind{transport.Broadcast, transport.Allreduce, transport.Alltoall} {
		for _, ranks := range []int{8, 4096} {
			b.Run(fmt.Sprintf("%v/%d", kind, ranks), func(b *testing.B) {
				var s Schedule
				p := Problem{Kind: kind, Rank: 3, Ranks: ranks, Count: 8, Width: 1}
				for b.Loop() {
					s.Build(&p, 0)
				}
			})
		}
	}
}
