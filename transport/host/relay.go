package host

import (
	"github.com/gorun-hpc/gorun/internal/reduce"
	"github.com/gorun-hpc/gorun/transport"
)

// relay passes blocks through the board one chunk a round. Writers fill one side
// while readers empty the other, and in a reduction each rank folds everything
// that it needs. A small collective takes a single round.
func (c *collective) relay() (outcome, error) {
	start := c.rounds * relayBytes
	if c.rounds > 0 {
		if c.size > 0 {
			c.take(start-relayBytes, min(start, c.size))
		}
		if start >= c.size {
			return finished, nil
		}
	}
	if len(c.send) > 0 {
		c.give(start, min(start+relayBytes, c.size))
	}
	return meet, nil
}

func (c *collective) give(lo, hi int) {
	switch kind := c.call.Kind; {
	case kind == transport.Scatter:
		// The root alone has data, so it borrows the readers' blocks.
		for rank := range c.shm.size {
			if rank != c.shm.rank {
				copy(c.board.nextBlock(rank), c.blockOf(c.send, rank, lo, hi))
			}
		}
	case (kind == transport.Gather || kind == transport.Reduce) && c.shm.rank == c.root():
		// Nobody else reads the root's block.
	default:
		copy(c.board.outgoing(hi-lo), c.send[lo:hi])
	}
}

func (c *collective) take(lo, hi int) {
	if len(c.recv) == 0 {
		return
	}
	me := c.shm.rank
	switch c.call.Kind {
	case transport.Broadcast:
		copy(c.recv[lo:hi], c.board.incoming(c.root(), hi-lo))
	case transport.Scatter:
		if me != c.root() {
			copy(c.recv[lo:hi], c.board.lastBlock(me))
		}
		c.keepOwn(lo, hi)
	case transport.Gather, transport.Allgather:
		for rank := range c.shm.size {
			if rank != me {
				copy(c.blockOf(c.recv, rank, lo, hi), c.board.incoming(rank, hi-lo))
			}
		}
		c.keepOwn(lo, hi)
	default:
		for rank := range c.inputs {
			c.inputs[rank] = c.board.incoming(rank, hi-lo)
		}
		c.inputs[me] = c.send[lo:hi]
		reduce.Fold(c.recv[lo:hi], c.inputs, c.call.Type, c.call.Op)
	}
}
