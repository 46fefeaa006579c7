package host

import (
	"errors"

	"github.com/gorun-hpc/gorun/transport"
)

// Start implements transport.Offload.
func (s *Staging) Start(call *transport.Call) transport.Task {
	if !call.Device {
		return nil
	}
	// The widest buffer of any rank decides, so that all cut the blocks alike.
	blocks := 1
	if call.Kind.Scatters() || call.Kind.Gathers() {
		blocks = call.Group.Size()
	}
	width := chunkBytes / blocks / cellBytes * cellBytes
	return &stagedCall{staging: s, call: call, width: width, pieces: ceilDiv(call.Bytes(), width)}
}

// A stagedCall runs a device collective as a series of host collectives, each on
// one piece of every block. While one runs, the GPU fetches the piece after it
// and stores the piece before it.
type stagedCall struct {
	staging  *Staging
	call     *transport.Call
	width    int // of a piece
	pieces   int
	down, up *pipe

	fetched int // pieces asked for
	k       int // the piece that is running, or is next
	running transport.Task
}

func (c *stagedCall) Poll() (transport.State, error) {
	state, err := c.step()
	if state != transport.Done && err == nil {
		return state, nil
	}
	for _, p := range []*pipe{c.down, c.up} {
		if p != nil {
			err = errors.Join(err, p.Close())
		}
	}
	return transport.Done, err
}

func (c *stagedCall) step() (_ transport.State, err error) {
	switch {
	case c.down == nil:
		if c.down, err = c.staging.openPipe(forCollectives, &c.staging.down); err == nil {
			c.up, err = c.staging.openPipe(forCollectives, &c.staging.up)
		}
		return transport.Moved, err
	case c.running != nil:
		if state, err := c.running.Poll(); state != transport.Done || err != nil {
			return state, err
		}
		c.running = nil
		c.k++
		return transport.Moved, c.copyPiece(c.k-1, c.call.Recv, c.up, (*pipe).store)
	case c.k < c.pieces:
		return c.startPiece()
	}
	if drained, err := c.up.drained(); !drained {
		return transport.Busy, err
	}
	return transport.Done, nil
}

func (c *stagedCall) startPiece() (transport.State, error) {
	for ; c.fetched <= c.k+1 && c.fetched < c.pieces; c.fetched++ {
		if err := c.copyPiece(c.fetched, c.call.Send, c.down, (*pipe).fetch); err != nil {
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
	piece.Device, piece.Count = false, piece.Type.Count(hi-lo)
	piece.Send = transport.HostBuffer(in.bytes[:c.blocksIn(c.call.Send)*(hi-lo)])
	piece.Recv = transport.HostBuffer(out.bytes[:c.blocksIn(c.call.Recv)*(hi-lo)])
	c.running = c.call.Group.Nest(piece)
	return transport.Moved, nil
}

func (c *stagedCall) span(k int) (lo, hi int) {
	return k * c.width, min((k+1)*c.width, c.call.Bytes())
}

func (c *stagedCall) blocksIn(b transport.Buffer) int { return b.Len() / c.call.Bytes() }

// copyPiece starts a copy between piece k of each block of b and p's chunk, where
// they lie end to end.
func (c *stagedCall) copyPiece(k int, b transport.Buffer, p *pipe, start func(*pipe, *chunk, int, transport.Buffer) error) error {
	if b.Len() == 0 {
		return nil
	}
	lo, hi := c.span(k)
	for block := range c.blocksIn(b) {
		at := block * c.call.Bytes()
		if err := start(p, p.chunk(k), block*(hi-lo), b.Sub(at+lo, at+hi)); err != nil {
			return err
		}
	}
	return p.mark(p.chunk(k))
}
