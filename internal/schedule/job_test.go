package schedule

import (
	"fmt"
	"math/rand/v2"

	"github.com/gorun-hpc/gorun/transport"
)

// A job is a collective on all its ranks.
type job struct {
	Problem // without the fields that are a rank's own
	tuning  *tuning
	inPlace func(rank int) bool
	// length returns the elements that go from one rank to another in a v form. They
	// are at most Count, which the ranks are not told.
	length func(from, to int) int
	// tamper breaks each schedule that is built, if it is set.
	tamper func(rank int, s *Schedule)
}

func (j *job) String() string {
	return fmt.Sprintf("%v (%v) of %d×%d bytes on %d ranks, root %d, order %d, swaps %v, tuning %v",
		j.Kind, j.algorithm(), j.Count, j.Width, j.Ranks, j.Root, j.Order, j.Swaps, *j.tuning)
}

func (a algorithm) String() string {
	return [...]string{"tree", "doubling", "circulant", "gathered", "bruck", "direct"}[a]
}

func (j *job) algorithm() algorithm { return j.tuning.choose(&j.Problem) }

// newJob returns a job whose root and ranks in place follow from rng.
func newJob(rng *rand.Rand, t *tuning, f form, ranks, count, width int) *job {
	j := &job{Problem: Problem{Kind: f.kind, Order: f.order, Swaps: f.swaps, Ranks: ranks, Count: count, Width: width}, tuning: t}
	if f.kind.Rooted() {
		j.Root = []int{0, ranks - 1, rng.IntN(ranks), rng.IntN(ranks)}[rng.IntN(4)]
	}
	mask := []uint64{0, ^uint64(0), rng.Uint64(), rng.Uint64()}[rng.IntN(4)]
	j.inPlace = func(rank int) bool { return mask>>(rank%64)&1 != 0 }
	if varies(f.kind) {
		j.length = j.skewed(rng.Uint64(), 2)
	}
	return j
}

// skewed returns lengths of which about one in sparseness is drawn from 0 to Count, and the rest are 0.
func (j *job) skewed(seed uint64, sparseness uint32) func(from, to int) int {
	return func(from, to int) int {
		if j.Kind == transport.Allgatherv {
			to = 0
		}
		if j.Swaps && from > to {
			from, to = to, from
		}
		h := (uint64(from)<<32 ^ uint64(to) ^ seed) * 0x9e3779b97f4a7c15
		h = (h ^ h>>32) * 0x9e3779b97f4a7c15
		if uint32(h>>48)%sparseness != 0 {
			return 0
		}
		return int(uint32(h>>16) % uint32(j.Count+1))
	}
}

// A form is a collective with those of its arguments that decide what is allowed.
type form struct {
	kind  transport.Kind
	order Order
	swaps bool
}

func allForms() (forms []form) {
	for kind := transport.Broadcast; kind <= transport.Alltoallv; kind++ {
		forms = append(forms, form{kind: kind})
		for order := Associative; kind.Reduces() && order <= AtOnce; order++ {
			forms = append(forms, form{kind: kind, order: order})
		}
	}
	return append(forms, form{kind: transport.Alltoallv, swaps: true})
}

// parts returns how many blocks or parts a rank's buffers have.
func (j *job) parts(rank int) (send, recv int) {
	send, recv = 1, 1
	if j.Kind.Scatters() {
		send = j.Ranks
	}
	if j.Kind.Gathers() {
		recv = j.Ranks
	}
	fromRoot := j.Kind == transport.Broadcast || j.Kind.Scatters()
	switch {
	case j.Kind == transport.Broadcast && rank == j.Root, j.Kind == transport.Exscan && rank == 0:
		recv = 0
	case !j.Kind.Rooted() || rank == j.Root:
	case fromRoot:
		send = 0
	default:
		recv = 0
	}
	return send, recv
}

// source returns the rank that fills a block or part of Recv, unless the job reduces.
func (j *job) source(part int) int {
	if j.Kind.Gathers() {
		return part
	}
	return j.Root
}

func (j *job) problem(rank int) Problem {
	p := j.Problem
	send, recv := j.parts(rank)
	p.Rank, p.InPlace = rank, send > 0 && recv > 0 && j.inPlace(rank)
	if varies(j.Kind) {
		p.Count, p.Sends, p.Recvs = 0, make([]int, send), make([]int, recv)
		for i := range p.Sends {
			to := j.Root
			if j.Kind.Scatters() {
				to = i
			}
			p.Sends[i] = j.length(rank, to) * j.Width
		}
		for i := range p.Recvs {
			p.Recvs[i] = j.length(j.source(i), rank) * j.Width
		}
	}
	return p
}
