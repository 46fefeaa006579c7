package main

import (
	"context"
	"slices"

	"github.com/gorun-hpc/gorun/collective"
)

// A pattern is a choice of --patterns.
type pattern struct {
	name  string
	about string // what a row's size and time mean

	pair    bool // between ranks 0 and 1, while the others idle
	rooted  bool
	reduces bool
	empty   bool // carries no data, and so has no size or type

	// memories are the only ones that it can use. nil stands for all.
	memories []*memory

	// messages divides the time of a call. 0 counts as 1.
	messages int
	// blocks is how many messages a buffer holds. 0 counts as 1.
	blocks int
	// pieces says that buffers hold one for each rank. If it is rooted, only the root's do.
	pieces bool
	// bandwidth scales size over time to algbw, and that to busbw. nil is 1 and 1.
	bandwidth func(ranks float64) (alg, bus float64)

	// plan returns a rank's part.
	plan func(ctx context.Context, e *endpoint) part
	// campaign is set in place of plan by a pattern that takes all the sizes at
	// once, and has its own way to measure.
	campaign func(ctx context.Context, k *campaign) error

	// The rest is for campaigns.
	steps         int  // unless --steps is given
	oneAllocation bool // holds all of a rank's buffers, which halves the driver's work
	timesReturn   bool // its time is how long freed memory takes to come back
	// peak is the most that a rank has allocated for each of its buffers. nil leaves it to blocks.
	peak func(size, steps float64) float64
}

var patterns = []*pattern{
	latency, stream, halo, barrier, broadcast, reduce, allreduce, scatter, gather, allgather, reduceScatter, alltoall, churn,
}

// extraPatterns run only when named, since they need much memory or a GPU to themselves.
var extraPatterns = []*pattern{drop, resize, reclaim}

func (p *pattern) String() string { return p.name }

func (p *pattern) extra() bool { return slices.Contains(extraPatterns, p) }

func (p *pattern) runsOn(m *memory) bool { return p.memories == nil || slices.Contains(p.memories, m) }

// room returns how many blocks to allocate for each of a rank's buffers.
func (p *pattern) room(rank, ranks, root int) int {
	switch {
	case p.pieces && (rank == root || !p.rooted):
		return ranks
	case p.pair && rank > 1:
		return 1
	default:
		return max(p.blocks, 1)
	}
}

// An endpoint is what a rank has to play a pattern with.
type endpoint struct {
	comm              *collective.Comm
	rank, ranks, root int
	op                collective.Op
	send, recv        blocks
}

// blocks is a buffer that is cut into messages of count elements.
type blocks struct {
	whole collective.Buffer
	count int
}

func (b blocks) at(i int) collective.Buffer { return b.whole.Sub(i*b.count, (i+1)*b.count) }

func (b blocks) first(n int) collective.Buffer { return b.whole.Sub(0, n*b.count) }

// A part is what one rank does in a pattern, and what must come of it.
type part struct {
	sends    int      // how many blocks of the send buffer it reads
	receives []origin // what each block of the receive buffer must then hold
	// call is what gets timed. Whatever can be prepared is outside it.
	call func() error
}

// idle is the part of a rank that a pattern leaves out.
var idle = part{call: func() error { return nil }}

// An origin is a block of some rank's send buffer.
type origin struct{ rank, block int }

// everyRank as the rank of an origin stands for the reduction over all of them.
const everyRank = -1
