package host

import "github.com/gorun-hpc/gorun/internal/reduce"

// slice reduces through the board with the work shared out. The data is cut into
// chunks, and each chunk into one slice for each rank, which alone folds it.
//
// Three chunks are in the pipeline. Before round k, a rank fills its block with
// its input to the others' slices of chunk k and, in the gap where its own slice
// would be, with its result for chunk k-1. So each chunk costs a single round.
func (c *collective) slice() (outcome, error) {
	cut := newCut(c.size, c.ranks, blockBytes)
	me, k := c.rank, c.rounds

	if k < cut.chunks {
		c.share(cut, k)
	}
	if 1 <= k && k <= cut.chunks {
		lo, hi := cut.slice(k-1, me)
		for rank := range c.inputs {
			c.inputs[rank] = c.board.lastBlock(rank)[me*cut.width:]
		}
		c.inputs[me] = c.send[lo:hi]
		result := c.board.nextBlock(me)[me*cut.width:][:hi-lo]
		if len(c.recv) > 0 {
			reduce.Fold(c.recv[lo:hi], c.inputs, c.call.Type, c.call.Op)
			copy(result, c.recv[lo:hi])
		} else {
			reduce.Fold(result, c.inputs, c.call.Type, c.call.Op)
		}
	}
	if k >= 2 && len(c.recv) > 0 {
		for rank := range c.ranks {
			if lo, hi := cut.slice(k-2, rank); rank != me {
				copy(c.recv[lo:hi], c.board.lastBlock(rank)[rank*cut.width:])
			}
		}
	}
	if k > cut.chunks {
		return finished, nil
	}
	return meet, nil
}

// share puts out this rank's input to the others' slices of chunk k.
func (c *collective) share(cut cut, k int) {
	block := c.board.nextBlock(c.rank)
	start, end := cut.chunk(k)
	lo, hi := cut.slice(k, c.rank)
	copy(block, c.send[start:lo])
	copy(block[(c.rank+1)*cut.width:], c.send[hi:end])
}

// A cut divides size bytes into equal chunks of equal slices. The last of them
// may be short or empty.
type cut struct {
	size, ranks int
	chunks      int
	width       int // of a slice: whole cache lines, and so whole elements
}

// newCut makes chunks of at most room bytes.
func newCut(size, ranks, room int) cut {
	widest := room / ranks / cellBytes * cellBytes
	chunks := ceilDiv(size, ranks*widest)
	return cut{size, ranks, chunks, roundUp(ceilDiv(size, ranks*chunks), cellBytes)}
}

func ceilDiv(n, d int) int { return (n + d - 1) / d }

func (c cut) chunk(k int) (lo, hi int) { return c.span(k*c.ranks, c.ranks) }

func (c cut) slice(k, rank int) (lo, hi int) { return c.span(k*c.ranks+rank, 1) }

func (c cut) span(first, slices int) (lo, hi int) {
	return min(first*c.width, c.size), min((first+slices)*c.width, c.size)
}
