package host

import "github.com/gorun-hpc/gorun/transport"

// A collective is the running call. It alternates between a step of its
// algorithm and a round on the board.
//
// All algorithms reduce in rank order, so a result has the same bits on every
// rank, whichever of them computes it.
type collective struct {
	shm        *Shm
	board      *board
	call       *transport.Call
	send, recv []byte
	size       int // of a block

	algorithm algorithm
	rounds    int // that the algorithm has asked for
	waiting   bool
	compared  bool
	done      int // bytes of this rank's share, in the direct algorithm

	inputs [][]byte // one for each rank
}

// An algorithm does the work between two rounds. All ranks ask for the same
// number of rounds, and for at least one before they write to a buffer.
type algorithm func(*collective) (outcome, error)

type outcome uint8

const (
	meet  outcome = iota // call again after a round
	again                // call again at the next poll
	finished
)

// Start implements transport.Offload.
func (s *Shm) Start(call *transport.Call) transport.Task {
	if call.Device {
		return nil
	}
	c := &s.collective
	if c.shm == nil {
		c.shm, c.board, c.inputs = s, &s.board, make([][]byte, s.size)
	}
	c.call, c.send, c.recv, c.size = call, call.Send.Host(), call.Recv.Host(), call.Bytes()
	c.waiting, c.compared = false, false
	if c.size >= directBytes && s.size > 1 {
		c.use((*collective).locate)
	} else {
		c.use(c.twoCopies())
	}
	return c
}

func (c *collective) use(a algorithm) { c.algorithm, c.rounds, c.done = a, 0, 0 }

// twoCopies picks among the algorithms that pass data through the board.
func (c *collective) twoCopies() algorithm {
	if c.call.Kind.Reduces() && c.size > noteBytes && c.size*c.shm.size > foldAllBytes {
		return (*collective).slice
	}
	return (*collective).relay
}

// Poll implements transport.Task.
func (c *collective) Poll() (transport.State, error) {
	state, err := c.step()
	if state == transport.Done {
		c.call, c.send, c.recv = nil, nil, nil
		c.inputs[c.shm.rank] = nil
	}
	return state, err
}

func (c *collective) step() (transport.State, error) {
	if c.waiting {
		if !c.board.complete() {
			return c.stall()
		}
		c.waiting = false
		if !c.compared {
			if err := c.board.compare(); err != nil {
				return transport.Done, err
			}
			c.compared = true
		}
	}
	next, err := c.algorithm(c)
	if err != nil || next == finished {
		return transport.Done, err
	}
	if next == meet {
		c.board.post(&c.call.Signature)
		c.waiting = true
		c.rounds++
		// The last rank to post finds the round complete, so the others need not wake anybody.
		if c.board.complete() {
			for rank := range c.shm.size {
				c.shm.wake(rank)
			}
		}
	}
	return transport.Moved, nil
}

// stall tells a round that is late from one that will never complete.
func (c *collective) stall() (transport.State, error) {
	if err := c.call.Group.Err(); err != nil {
		return transport.Done, err
	}
	for rank := 0; c.shm.anyLeft && rank < c.shm.size; rank++ {
		if c.shm.peers[rank].left && !c.board.posted(rank) {
			return transport.Done, c.call.Group.Lost(rank)
		}
	}
	return transport.Waiting, nil
}

func (c *collective) root() int { return int(c.call.Root) }

// blockOf returns bytes [lo, hi) of rank's block in a buffer that has one for each rank.
func (c *collective) blockOf(all []byte, rank, lo, hi int) []byte { return all[rank*c.size:][lo:hi] }

// keepOwn copies bytes [lo, hi) of the block that this rank passes to itself, if any.
func (c *collective) keepOwn(lo, hi int) {
	if len(c.send) == 0 || len(c.recv) == 0 {
		return
	}
	var dst, src []byte
	if c.call.Kind == transport.Scatter {
		dst, src = c.recv[lo:hi], c.blockOf(c.send, c.shm.rank, lo, hi)
	} else {
		dst, src = c.blockOf(c.recv, c.shm.rank, lo, hi), c.send[lo:hi]
	}
	if &dst[0] != &src[0] {
		copy(dst, src)
	}
}
