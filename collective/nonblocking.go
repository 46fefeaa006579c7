package collective

import (
	"strings"

	"github.com/gorun-hpc/gorun/internal/engine"
	"github.com/gorun-hpc/gorun/transport"
)

// Ibarrier starts a Barrier.
//
// This and every other nonblocking collective takes its turn when it is called,
// and advances while the program computes. Several may be in flight; those of one
// Comm run one after another. Any error comes from Wait.
func (c *Comm) Ibarrier() *Request { return c.start(&arguments{kind: transport.Barrier}) }

// Ibroadcast starts a Broadcast.
func (c *Comm) Ibroadcast(b Buffer, root int) *Request {
	return c.start(&arguments{kind: transport.Broadcast, send: b, recv: b, root: root})
}

// Ireduce starts a Reduce.
func (c *Comm) Ireduce(send, recv Buffer, op Op, root int) *Request {
	return c.start(&arguments{kind: transport.Reduce, send: send, recv: recv, op: op, root: root})
}

// Iallreduce starts an Allreduce.
func (c *Comm) Iallreduce(send, recv Buffer, op Op) *Request {
	return c.start(&arguments{kind: transport.Allreduce, send: send, recv: recv, op: op})
}

// Iscatter starts a Scatter.
func (c *Comm) Iscatter(send, recv Buffer, root int) *Request {
	return c.start(&arguments{kind: transport.Scatter, send: send, recv: recv, root: root})
}

// Igather starts a Gather.
func (c *Comm) Igather(send, recv Buffer, root int) *Request {
	return c.start(&arguments{kind: transport.Gather, send: send, recv: recv, root: root})
}

// Iallgather starts an Allgather.
func (c *Comm) Iallgather(send, recv Buffer) *Request {
	return c.start(&arguments{kind: transport.Allgather, send: send, recv: recv})
}

// IreduceScatter starts a ReduceScatter.
func (c *Comm) IreduceScatter(send, recv Buffer, op Op) *Request {
	return c.start(&arguments{kind: transport.ReduceScatter, send: send, recv: recv, op: op})
}

// Ialltoall starts an Alltoall.
func (c *Comm) Ialltoall(send, recv Buffer) *Request {
	return c.start(&arguments{kind: transport.Alltoall, send: send, recv: recv})
}

// Iscan starts a Scan.
func (c *Comm) Iscan(send, recv Buffer, op Op) *Request {
	return c.start(&arguments{kind: transport.Scan, send: send, recv: recv, op: op})
}

// Iexscan starts an Exscan.
func (c *Comm) Iexscan(send, recv Buffer, op Op) *Request {
	return c.start(&arguments{kind: transport.Exscan, send: send, recv: recv, op: op})
}

func (c *Comm) start(a *arguments) *Request {
	var r *engine.Request
	shape, err := a.check(c.Rank(), c.size)
	if err != nil {
		c.group.Refuse(a.kind)
	} else {
		r, err = c.group.Icollective(&shape, &a.send.data, &a.recv.data, a.op.combine())
	}
	if err != nil {
		r = engine.Finished(engine.Status{}, failed(nonblocking(a.kind), err))
	}
	return (*Request)(r)
}

// nonblocking returns the name of the call that starts a collective.
func nonblocking(kind transport.Kind) string {
	name := kind.String()
	return "I" + strings.ToLower(name[:1]) + name[1:]
}
