package host

import (
	"github.com/gorun-hpc/gorun/internal/reduce"
	"github.com/gorun-hpc/gorun/transport"
)

func (c *collective) scans() bool {
	return c.call.Kind == transport.Scan || c.call.Kind == transport.Exscan
}

// terms returns how many ranks, counting from 0, have a part in rank's result.
func (c *collective) terms(rank int) int {
	switch c.call.Kind {
	case transport.Scan:
		return rank + 1
	case transport.Exscan:
		return rank
	default:
		return c.ranks
	}
}

// scanInputs gives every rank's output its prefix of the inputs. An Exscan has none for rank 0.
func (c *collective) scanInputs() {
	n := c.terms(c.ranks - 1)
	reduce.Scan(c.outputs[c.ranks-n:], c.inputs[:n], c.call.Type, c.call.Op)
}

// sliceScan is like slice, but a rank's slice has a result for every rank. So a chunk
// takes half of a block, and the results for the chunk before it take the other half.
func (c *collective) sliceScan() (outcome, error) {
	const half = blockBytes / 2
	cut := newCut(c.size, c.ranks, half)
	me, k := c.rank, c.rounds

	if k < cut.chunks {
		c.share(cut, k)
	}
	if 1 <= k && k <= cut.chunks {
		lo, hi := cut.slice(k-1, me)
		for rank := range c.ranks {
			c.inputs[rank] = c.board.lastBlock(rank)[me*cut.width:][:hi-lo]
			c.outputs[rank] = c.board.nextBlock(me)[half+rank*cut.width:][:hi-lo]
		}
		c.inputs[me] = c.send[lo:hi]
		if len(c.recv) > 0 {
			c.outputs[me] = c.recv[lo:hi]
		}
		c.scanInputs()
	}
	if k >= 2 && len(c.recv) > 0 {
		for rank := range c.ranks {
			if lo, hi := cut.slice(k-2, rank); rank != me {
				copy(c.recv[lo:hi], c.board.lastBlock(rank)[half+me*cut.width:])
			}
		}
	}
	if k > cut.chunks {
		return finished, nil
	}
	return meet, nil
}

// scanPiece scans the inputs into bytes [lo, hi) of the ranks' own outputs.
func (c *collective) scanPiece(lo, hi int) (err error) {
	for rank := 0; rank < c.ranks && err == nil; rank++ {
		if c.terms(rank) > 0 {
			c.outputs[rank], err = c.mapped(rank, c.recv, c.locationOf(rank).recv(), lo, hi)
		}
	}
	if err == nil {
		c.scanInputs()
	}
	return err
}
