package host

import "github.com/gorun-hpc/gorun/transport"

// A collective is the running call of a group. It alternates between a step of its
// algorithm and a round on the board.
//
// All algorithms reduce in rank order, so a result has the same bits on every
// rank, whichever of them computes it.
type collective struct {
	shm         *Shm
	group       transport.Group
	board       board
	rank, ranks int

	call       *transport.Call
	send, recv []byte
	size       int // of a block

	algorithm algorithm
	rounds    int // that the algorithm has asked for
	waiting   bool
	compared  bool
	done      int // bytes of this rank's share, in the direct algorithm

	inputs, outputs [][]byte // one for each rank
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
	if call.Device || call.Op.IsCustom() || call.Group.Machines() > 1 {
		return nil
	}
	c, err := s.collectiveOf(call.Group)
	if err != nil {
		return transport.Ended(err)
	}
	c.call, c.send, c.recv, c.size = call, call.Send.Host(), call.Recv.Host(), call.Bytes()
	c.waiting, c.compared = false, false
	if c.size >= directBytes && c.ranks > 1 {
		c.use((*collective).locate)
	} else {
		c.use(c.twoCopies())
	}
	return c
}

func (c *collective) use(a algorithm) { c.algorithm, c.rounds, c.done = a, 0, 0 }

// twoCopies picks among the algorithms that pass data through the board.
func (c *collective) twoCopies() algorithm {
	switch kind := c.call.Kind; {
	case !kind.Reduces() || kind.Scatters() || c.size <= noteBytes || c.size*c.ranks <= foldAllBytes:
		return (*collective).relay
	case !c.scans():
		return (*collective).slice
	case c.terms(c.ranks-1) <= relayTerms:
		return (*collective).relay
	default:
		return (*collective).sliceScan
	}
}

// Poll implements transport.Task.
func (c *collective) Poll() (transport.State, error) {
	state, err := c.step()
	if state == transport.Done {
		c.call, c.send, c.recv = nil, nil, nil
		c.inputs[c.rank], c.outputs[c.rank] = nil, nil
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
			if err := c.board.compare(c.group); err != nil {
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
			for _, peer := range c.board.peers {
				c.shm.wake(peer)
			}
		}
	}
	return transport.Moved, nil
}

// stall tells a round that is late from one that will never complete.
func (c *collective) stall() (transport.State, error) {
	if err := c.group.Err(); err != nil {
		return transport.Done, err
	}
	if rank, ok := c.board.deserter(); ok {
		return transport.Done, c.group.Lost(rank)
	}
	for _, rank := range c.group.Gone() {
		if !c.board.posted(rank) {
			return transport.Done, c.group.Lost(rank)
		}
	}
	return transport.Waiting, nil
}

func (c *collective) root() int { return int(c.call.Root) }

// inputAt returns where, in any rank's Send, the block for rank starts.
func (c *collective) inputAt(rank int) int {
	if c.call.Kind.Scatters() {
		return rank * c.size
	}
	return 0
}

// input returns bytes [lo, hi) of the block that this rank has for rank.
func (c *collective) input(rank, lo, hi int) []byte { return c.send[c.inputAt(rank):][lo:hi] }

// output returns bytes [lo, hi) of the block that this rank gets from rank.
func (c *collective) output(rank, lo, hi int) []byte {
	if c.call.Kind.Gathers() {
		return c.recv[rank*c.size:][lo:hi]
	}
	return c.recv[lo:hi]
}

// keepOwn copies bytes [lo, hi) of the block that this rank passes to itself, if any.
func (c *collective) keepOwn(lo, hi int) {
	if len(c.send) == 0 || len(c.recv) == 0 {
		return
	}
	if dst, src := c.output(c.rank, lo, hi), c.input(c.rank, lo, hi); &dst[0] != &src[0] {
		copy(dst, src)
	}
}
