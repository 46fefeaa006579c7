package host

import (
	"github.com/gorun-hpc/gorun/internal/reduce"
	"github.com/gorun-hpc/gorun/transport"
)

// relay passes blocks through the board one chunk a round. Writers fill one side
// while readers empty the other, and in a reduction each rank folds everything
// that it needs. A small collective takes a single round.
func (c *collective) relay() (outcome, error) {
	width := relayBytes
	if c.dealsToAll() {
		width = min(width, blockBytes/c.ranks/cellBytes*cellBytes)
	}
	start := c.rounds * width
	if c.rounds > 0 {
		if c.size > 0 {
			c.take(start-width, min(start, c.size))
		}
		if start >= c.size {
			return finished, nil
		}
	}
	if len(c.send) > 0 {
		c.give(start, min(start+width, c.size))
	}
	return meet, nil
}

// dealsToAll reports whether every rank has a block for each. Their chunks then
// lie end to end in its block on the board.
func (c *collective) dealsToAll() bool { return c.call.Kind.Scatters() && !c.call.Kind.Rooted() }

// chunkFrom returns the n bytes that rank has put out for this one.
func (c *collective) chunkFrom(rank, n int) []byte {
	if c.dealsToAll() {
		return c.board.incoming(rank, c.ranks*n)[c.rank*n:][:n]
	}
	return c.board.incoming(rank, n)
}

func (c *collective) give(lo, hi int) {
	switch kind := c.call.Kind; {
	case kind == transport.Scatter:
		// The root alone has data, so it borrows the readers' blocks.
		for rank := range c.ranks {
			if rank != c.rank {
				copy(c.board.nextBlock(rank), c.input(rank, lo, hi))
			}
		}
	case c.dealsToAll():
		chunks := c.board.outgoing(c.ranks * (hi - lo))
		for rank := range c.ranks {
			if rank != c.rank {
				copy(chunks[rank*(hi-lo):], c.input(rank, lo, hi))
			}
		}
	case (kind == transport.Gather || kind == transport.Reduce) && c.rank == c.root():
		// Nobody else reads the root's block.
	case c.scans() && c.rank == c.ranks-1:
		// Nor that of the last rank.
	default:
		copy(c.board.outgoing(hi-lo), c.send[lo:hi])
	}
}

func (c *collective) take(lo, hi int) {
	if len(c.recv) == 0 {
		return
	}
	me := c.rank
	switch c.call.Kind {
	case transport.Broadcast:
		copy(c.recv[lo:hi], c.board.incoming(c.root(), hi-lo))
	case transport.Scatter:
		if me != c.root() {
			copy(c.recv[lo:hi], c.board.lastBlock(me))
		}
		c.keepOwn(lo, hi)
	case transport.Gather, transport.Allgather, transport.Alltoall:
		for rank := range c.ranks {
			if rank != me {
				copy(c.output(rank, lo, hi), c.chunkFrom(rank, hi-lo))
			}
		}
		c.keepOwn(lo, hi)
	default:
		for rank := range c.inputs {
			c.inputs[rank] = c.chunkFrom(rank, hi-lo)
		}
		c.inputs[me] = c.input(me, lo, hi)
		reduce.Fold(c.recv[lo:hi], c.inputs[:c.terms(me)], c.call.Type, c.call.Op)
	}
}
