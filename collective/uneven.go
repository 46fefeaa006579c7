package collective

import (
	"context"

	"github.com/gorun-hpc/gorun/internal/engine"
	"github.com/gorun-hpc/gorun/transport"
)

// Scatterv copies root's send[i] to recv on rank i. Root's recv may be its own part
// of send. Other ranks' send is ignored.
//
// In this and the other v forms, a slice holds one part for each rank. Parts may be
// of any length and lie anywhere; [Buffer.Parts] cuts them from one buffer. A part
// must be exactly as long at both of its ends, or all ranks get ErrMismatch. Those
// that are received must not overlap any other.
func (c *Comm) Scatterv(ctx context.Context, send []Buffer, recv Buffer, root int) error {
	return c.uneven(ctx, &parts{transport.Scatterv, send, []Buffer{recv}, root})
}

// Gatherv copies send on rank i to root's recv[i]. Root's send may be its own part
// of recv. Other ranks' recv is ignored.
func (c *Comm) Gatherv(ctx context.Context, send Buffer, recv []Buffer, root int) error {
	return c.uneven(ctx, &parts{transport.Gatherv, []Buffer{send}, recv, root})
}

// Allgatherv is Gatherv into every rank's recv.
func (c *Comm) Allgatherv(ctx context.Context, send Buffer, recv []Buffer) error {
	return c.uneven(ctx, &parts{transport.Allgatherv, []Buffer{send}, recv, 0})
}

// Alltoallv copies send[j] on rank i to recv[i] on rank j. A rank's recv may be its send.
func (c *Comm) Alltoallv(ctx context.Context, send, recv []Buffer) error {
	return c.uneven(ctx, &parts{transport.Alltoallv, send, recv, 0})
}

// Iscatterv starts a Scatterv. As in the other nonblocking v forms, the slice of
// parts may be reused at once, though not the memory that they refer to.
func (c *Comm) Iscatterv(send []Buffer, recv Buffer, root int) *Request {
	return c.startUneven(&parts{transport.Scatterv, send, []Buffer{recv}, root})
}

// Igatherv starts a Gatherv.
func (c *Comm) Igatherv(send Buffer, recv []Buffer, root int) *Request {
	return c.startUneven(&parts{transport.Gatherv, []Buffer{send}, recv, root})
}

// Iallgatherv starts an Allgatherv.
func (c *Comm) Iallgatherv(send Buffer, recv []Buffer) *Request {
	return c.startUneven(&parts{transport.Allgatherv, []Buffer{send}, recv, 0})
}

// Ialltoallv starts an Alltoallv.
func (c *Comm) Ialltoallv(send, recv []Buffer) *Request {
	return c.startUneven(&parts{transport.Alltoallv, send, recv, 0})
}

func (c *Comm) uneven(ctx context.Context, p *parts) error {
	checked, err := p.check(c.Rank(), c.size)
	if err != nil {
		c.group.Refuse(p.kind)
	} else {
		err = c.group.Uneven(ctx, checked)
	}
	return failed(p.kind.String(), err)
}

func (c *Comm) startUneven(p *parts) *Request {
	var r *engine.Request
	checked, err := p.check(c.Rank(), c.size)
	if err != nil {
		c.group.Refuse(p.kind)
	} else {
		r, err = c.group.Iuneven(checked)
	}
	if err != nil {
		r = engine.Finished(engine.Status{}, failed(nonblocking(p.kind), err))
	}
	return (*Request)(r)
}
