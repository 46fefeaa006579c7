package host

import (
	"cmp"
	"errors"

	"github.com/gorun-hpc/gorun/transport"
)

// Start implements transport.Offload.
func (s *Staging) Start(call *transport.Call) transport.Task {
	if !call.Device && !call.Strided {
		return nil
	}
	// The widest buffer of any rank decides, so that all cut the blocks alike.
	blocks := 1
	if call.Kind.Scatters() || call.Kind.Gathers() {
		blocks = call.Group.Size()
	}
	// A piece is whole elements, so large records may take more room than a chunk has.
	width := max(call.Type.Count(chunkBytes/blocks/cellBytes*cellBytes), 1) * call.Type.Size()
	return &stagedCall{staging: s, call: call, width: width, room: blocks * min(width, call.Bytes()), pieces: ceilDiv(call.Bytes(), width)}
}

// A stagedCall runs a collective on device buffers, or on strided ones, as a series of
// plain host collectives, each on one piece of every block. While one runs, the GPU
// fetches the piece after it and stores the piece before it.
type stagedCall struct {
	staging  *Staging
	call     *transport.Call
	width    int // of a piece
	room     int // that a piece of every block takes
	pieces   int
	down, up ferry

	opened  bool
	fetched int // pieces asked for
	k       int // the piece that is running, or is next
	running transport.Task
}

// A ferry carries pieces between the program's buffer and two chunks of host memory.
// The methods of pipe say what each does.
type ferry interface {
	chunk(k int) *chunk
	fetch(c *chunk, offset int, src transport.Buffer) error
	store(c *chunk, offset int, dst transport.Buffer) error
	mark(c *chunk) error
	landed(c *chunk) (bool, error)
	drained() (bool, error)
	Close() error
}

func (c *stagedCall) Poll() (transport.State, error) {
	state, err := c.step()
	if state != transport.Done && err == nil {
		return state, nil
	}
	for _, f := range []ferry{c.down, c.up} {
		if f != nil {
			err = errors.Join(err, f.Close())
		}
	}
	return transport.Done, err
}

func (c *stagedCall) step() (_ transport.State, err error) {
	switch {
	case !c.opened:
		if c.opened, err = c.open(); !c.opened {
			return transport.Waiting, cmp.Or(err, c.call.Group.Err())
		}
		return transport.Moved, nil
	case c.running != nil:
		if state, err := c.running.Poll(); state != transport.Done || err != nil {
			return state, err
		}
		c.running = nil
		c.k++
		return transport.Moved, c.copyPiece(c.k-1, c.call.Recv, c.up, ferry.store)
	case c.k < c.pieces:
		return c.startPiece()
	}
	if drained, err := c.up.drained(); !drained {
		return transport.Busy, err
	}
	return transport.Done, nil
}

// open gets the ferries, and reports whether they are ready for this rank's buffers.
func (c *stagedCall) open() (bool, error) {
	s := c.staging
	if !c.call.Device {
		c.down, c.up = s.openScratch(c.room), s.openScratch(c.room)
		return true, nil
	}
	strided := c.call.Send.Strided() || c.call.Recv.Strided()
	if c.down == nil {
		if open, err := s.open(strided); !open {
			return false, err
		}
		down, err := s.openPipe(forCollectives, &s.down, c.room)
		if err != nil {
			return false, err
		}
		c.down = down
		up, err := s.openPipe(forCollectives, &s.up, c.room)
		if err != nil {
			return false, err
		}
		if c.up = up; !strided || down.lane.pinned && up.lane.pinned {
			return true, nil
		}
	}
	return s.packer.readyForPageable()
}

func (c *stagedCall) startPiece() (transport.State, error) {
	for ; c.fetched <= c.k+1 && c.fetched < c.pieces; c.fetched++ {
		if err := c.copyPiece(c.fetched, c.call.Send, c.down, ferry.fetch); err != nil {
			return transport.Done, err
		}
	}
	in, out := c.down.chunk(c.k), c.up.chunk(c.k)
	if landed, err := c.down.landed(in); !landed {
		return transport.Busy, err
	}
	if landed, err := c.up.landed(out); !landed {
		return transport.Busy, err
	}
	lo, hi := c.span(c.k)
	piece := *c.call
	piece.Device, piece.Strided, piece.Count = false, false, piece.Type.Count(hi-lo)
	piece.Send, piece.Recv = c.pieceOf(c.call.Send, in, lo, hi), c.pieceOf(c.call.Recv, out, lo, hi)
	c.running = c.call.Group.Nest(piece)
	return transport.Moved, nil
}

func (c *stagedCall) span(k int) (lo, hi int) {
	return k * c.width, min((k+1)*c.width, c.call.Bytes())
}

func (c *stagedCall) blocksIn(b transport.Buffer) int { return b.Len() / c.call.Bytes() }

// usable reports whether the pieces of b can be used where they are.
func (c *stagedCall) usable(b transport.Buffer) bool { return b.Host() != nil && c.blocksIn(b) == 1 }

// pieceOf returns what stands for b in the call on bytes [lo, hi) of each block.
func (c *stagedCall) pieceOf(b transport.Buffer, through *chunk, lo, hi int) transport.Buffer {
	if c.usable(b) {
		return b.Sub(lo, hi)
	}
	return transport.HostBuffer(through.bytes[:c.blocksIn(b)*(hi-lo)])
}

// copyPiece starts a copy between piece k of each block of b and f's chunk, where
// they lie end to end.
func (c *stagedCall) copyPiece(k int, b transport.Buffer, f ferry, start func(ferry, *chunk, int, transport.Buffer) error) error {
	if b.Len() == 0 || c.usable(b) {
		return nil
	}
	lo, hi := c.span(k)
	for block := range c.blocksIn(b) {
		at := block * c.call.Bytes()
		if err := start(f, f.chunk(k), block*(hi-lo), b.Sub(at+lo, at+hi)); err != nil {
			return err
		}
	}
	return f.mark(f.chunk(k))
}
