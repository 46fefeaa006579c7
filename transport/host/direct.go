package host

import (
	"encoding/binary"

	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/reduce"
	"github.com/gorun-hpc/gorun/transport"
)

// A location is where a rank's buffers are. It is the rank's note in the first
// round, and stays on the board until the round after the next.
type location []byte

const locationBytes = 17

func (l location) send() elem.Address { return elem.Address(binary.LittleEndian.Uint64(l)) }
func (l location) recv() elem.Address { return elem.Address(binary.LittleEndian.Uint64(l[8:])) }
func (l location) mappable() bool     { return l[16] != 0 }

func (c *collective) locationOf(rank int) location { return c.board.incoming(rank, locationBytes) }

// locate spends a round on addresses. Every rank then has the same facts, and
// picks the same algorithm.
func (c *collective) locate() (outcome, error) {
	if c.rounds == 0 {
		send, sendMappable := c.shm.publish(c.send)
		recv, recvMappable := c.shm.publish(c.recv)
		note := c.board.outgoing(locationBytes)
		binary.LittleEndian.PutUint64(note, uint64(send))
		binary.LittleEndian.PutUint64(note[8:], uint64(recv))
		note[16] = flag((sendMappable || len(c.send) == 0) && (recvMappable || len(c.recv) == 0))
		if location(note).mappable() || c.kernelPays() {
			c.group.Expose()
		}
		return meet, nil
	}
	mappable, swaps := true, false
	for rank := range c.ranks {
		l := c.locationOf(rank)
		mappable = mappable && l.mappable()
		// In place, an Alltoall would overwrite blocks that others have yet to read.
		swaps = swaps || c.call.Kind == transport.Alltoall && l.send() == l.recv()
	}
	if !swaps && (mappable || c.kernelPays()) {
		c.use((*collective).direct)
	} else {
		c.use(c.twoCopies())
	}
	return c.algorithm(c)
}

// kernelPays reports whether copying through the kernel beats two copies. In a
// reduction it saves none, since the inputs have to be fetched before they are folded.
func (c *collective) kernelPays() bool {
	return c.shm.singleCopy && !c.call.Kind.Reduces() && c.size >= kernelShareBytes
}

// direct works on the peers' own buffers. Each rank does its share, and one
// round then tells all that their buffers are free.
//
// The kernel may refuse a copy: of memory that a driver has mapped, say. Copying
// spoils no input, so then all ranks start again with two copies.
func (c *collective) direct() (outcome, error) {
	if c.rounds > 0 {
		for rank := range c.ranks {
			if c.board.incoming(rank, 1)[0] != 0 {
				c.use(c.twoCopies())
				return again, nil
			}
		}
		return finished, nil
	}
	var more bool
	var err error
	if !c.call.Kind.Reduces() {
		more, err = c.copyShare()
	} else if more, err = c.foldShare(); err != nil {
		return finished, err
	}
	if more && err == nil {
		return again, nil
	}
	c.board.outgoing(1)[0] = flag(err != nil)
	return meet, nil
}

func flag(b bool) byte {
	if b {
		return 1
	}
	return 0
}

// copyShare does the next piece of this rank's copying. The root only copies its
// own block, so that the ranks' copies run side by side.
func (c *collective) copyShare() (more bool, err error) {
	me, root := c.rank, c.root()
	lo, hi := c.done, min(c.done+moveBytes, c.size)
	at := elem.Address(c.inputAt(me) + lo)
	switch kind := c.call.Kind; {
	case kind == transport.Allgather, kind == transport.Alltoall:
		for rank := 0; rank < c.ranks && err == nil; rank++ {
			if rank != me {
				err = c.reach(rank, c.locationOf(rank).send()+at, c.output(rank, lo, hi), fromPeer)
			}
		}
	case me == root:
	case kind == transport.Broadcast, kind == transport.Scatter:
		err = c.reach(root, c.locationOf(root).send()+at, c.recv[lo:hi], fromPeer)
	case kind == transport.Gather:
		err = c.reach(root, c.locationOf(root).recv()+elem.Address(me*c.size+lo), c.send[lo:hi], toPeer)
	}
	c.keepOwn(lo, hi)
	c.done = hi
	return hi < c.size, err
}

// foldShare folds the next piece of this rank's slice from all inputs, and
// stores it in all outputs. No other rank touches that slice of any buffer, so
// it is safe in place.
func (c *collective) foldShare() (more bool, err error) {
	me, ranks := c.rank, c.ranks
	start, end := 0, c.size // a ReduceScatter has a block for each rank already
	if c.call.Kind != transport.ReduceScatter {
		width := roundUp(ceilDiv(c.size, ranks), cellBytes)
		start, end = me*width, min((me+1)*width, c.size)
	}
	lo := min(start+c.done, end)
	hi := min(lo+foldBytes, end)
	if lo == hi {
		return false, nil
	}
	for rank := range ranks {
		if c.inputs[rank], err = c.mapped(rank, c.send, c.locationOf(rank).send(), c.inputAt(me)+lo, c.inputAt(me)+hi); err != nil {
			return false, err
		}
	}
	c.done += foldBytes
	if c.scans() {
		return hi < end, c.scanPiece(lo, hi)
	}
	first := me
	if c.call.Kind == transport.Reduce {
		first = c.root()
	}
	result, err := c.mapped(first, c.recv, c.locationOf(first).recv(), lo, hi)
	if err != nil {
		return false, err
	}
	reduce.Fold(result, c.inputs, c.call.Type, c.call.Op)
	for rank := 0; c.call.Kind == transport.Allreduce && rank < ranks && err == nil; rank++ {
		if rank != me {
			err = c.reach(rank, c.locationOf(rank).recv()+elem.Address(lo), result, toPeer)
		}
	}
	return hi < end, err
}

// mapped returns bytes [lo, hi) of rank's buffer at address, which is own on this rank.
func (c *collective) mapped(rank int, own []byte, address elem.Address, lo, hi int) ([]byte, error) {
	if rank == c.rank {
		return own[lo:hi], nil
	}
	return c.shm.view(c.board.peers[rank], address+elem.Address(lo), hi-lo)
}

func (c *collective) reach(rank int, address elem.Address, local []byte, dir direction) error {
	return c.shm.reach(c.board.peers[rank], address, local, dir)
}
