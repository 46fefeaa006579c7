package collective

import (
	"context"

	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/transport"
)

// Barrier returns once every rank has called it.
//
// In this and every other collective, ranks that disagree on which collective it
// is, or on its count, type, op, root or kind of memory, all get ErrMismatch. A
// call that gets ErrInvalid still takes its turn, so that ranks whose arguments
// were valid get ErrMismatch and do not wait for ever.
func (c *Comm) Barrier(ctx context.Context) error {
	return c.collective(ctx, &arguments{kind: transport.Barrier})
}

// Broadcast copies root's b to b on every other rank.
func (c *Comm) Broadcast(ctx context.Context, b Buffer, root int) error {
	return c.collective(ctx, &arguments{kind: transport.Broadcast, send: b, recv: b, root: root})
}

// Reduce combines every rank's send, element by element, into root's recv, which
// has the same length and may be send itself. Other ranks' recv is ignored.
func (c *Comm) Reduce(ctx context.Context, send, recv Buffer, op Op, root int) error {
	return c.collective(ctx, &arguments{kind: transport.Reduce, send: send, recv: recv, op: op, root: root})
}

// Allreduce is Reduce into every rank's recv. All ranks get the same bits.
func (c *Comm) Allreduce(ctx context.Context, send, recv Buffer, op Op) error {
	return c.collective(ctx, &arguments{kind: transport.Allreduce, send: send, recv: recv, op: op})
}

// AllreduceValue is Allreduce of one value.
func AllreduceValue[T Element](ctx context.Context, c *Comm, v T, op Op) (T, error) {
	b := Slice(elem.One(&v))
	err := c.Allreduce(ctx, b, b, op)
	return v, err
}

// Scatter cuts root's send into Size() equal blocks, and copies block i to recv
// on rank i. Root's recv may be its own block of send. Other ranks' send is ignored.
func (c *Comm) Scatter(ctx context.Context, send, recv Buffer, root int) error {
	return c.collective(ctx, &arguments{kind: transport.Scatter, send: send, recv: recv, root: root})
}

// Gather copies send on rank i to block i of root's recv, which is Size() times
// as long. Root's send may be its own block of recv. Other ranks' recv is ignored.
func (c *Comm) Gather(ctx context.Context, send, recv Buffer, root int) error {
	return c.collective(ctx, &arguments{kind: transport.Gather, send: send, recv: recv, root: root})
}

// Allgather is Gather into every rank's recv.
func (c *Comm) Allgather(ctx context.Context, send, recv Buffer) error {
	return c.collective(ctx, &arguments{kind: transport.Allgather, send: send, recv: recv})
}

// ReduceScatter cuts every rank's send into Size() equal blocks, and combines
// their blocks i into recv on rank i. A rank's recv may be its own block of send.
func (c *Comm) ReduceScatter(ctx context.Context, send, recv Buffer, op Op) error {
	return c.collective(ctx, &arguments{kind: transport.ReduceScatter, send: send, recv: recv, op: op})
}

// Alltoall cuts send and recv into Size() equal blocks, and copies block j of send
// on rank i to block i of recv on rank j. A rank's recv may be its send.
func (c *Comm) Alltoall(ctx context.Context, send, recv Buffer) error {
	return c.collective(ctx, &arguments{kind: transport.Alltoall, send: send, recv: recv})
}

// Scan is Reduce over ranks 0 to i, into recv on rank i.
func (c *Comm) Scan(ctx context.Context, send, recv Buffer, op Op) error {
	return c.collective(ctx, &arguments{kind: transport.Scan, send: send, recv: recv, op: op})
}

// Exscan is Reduce over ranks 0 to i-1, into recv on rank i. Rank 0's recv is ignored.
func (c *Comm) Exscan(ctx context.Context, send, recv Buffer, op Op) error {
	return c.collective(ctx, &arguments{kind: transport.Exscan, send: send, recv: recv, op: op})
}

func (c *Comm) collective(ctx context.Context, a *arguments) error {
	shape, err := a.check(c.Rank(), c.size)
	if err != nil {
		c.group.Refuse(a.kind)
	} else {
		err = c.group.Collective(ctx, &shape, &a.send.data, &a.recv.data, a.op.combine())
	}
	if err != nil {
		return failed(a.kind.String(), err)
	}
	return nil
}
