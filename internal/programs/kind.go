package programs

import (
	"context"

	"github.com/gorun-hpc/gorun/collective"
)

// A kind is a collective, as the model sees it.
type kind struct {
	name string
	// flows says whether a block goes from one rank to another. A Barrier has none.
	flows func(from, to, root int) bool
	shape
}

type shape int

const (
	rooted   shape = 1 << iota
	scatters       // a rank sends each other a different block
	reduces        // it combines the blocks that it gets
	uneven         // they differ in length
)

func (s shape) is(other shape) bool { return s&other != 0 }

func nowhere(_, _, _ int) bool        { return false }
func everywhere(_, _, _ int) bool     { return true }
func fromRoot(from, _, root int) bool { return from == root }
func toRoot(_, to, root int) bool     { return to == root }

var (
	barrier = &kind{"Barrier", nowhere, 0}
	kinds   = []*kind{
		barrier,
		{"Broadcast", func(from, to, root int) bool { return from == root && to != root }, rooted},
		{"Scatter", fromRoot, rooted | scatters},
		{"Gather", toRoot, rooted},
		{"Allgather", everywhere, 0},
		{"Alltoall", everywhere, scatters},
		{"Reduce", toRoot, rooted | reduces},
		{"Allreduce", everywhere, reduces},
		{"ReduceScatter", everywhere, scatters | reduces},
		{"Scan", func(from, to, _ int) bool { return from <= to }, reduces},
		{"Exscan", func(from, to, _ int) bool { return from < to }, reduces},
		{"Scatterv", fromRoot, rooted | scatters | uneven},
		{"Gatherv", toRoot, rooted | uneven},
		{"Allgatherv", everywhere, uneven},
		{"Alltoallv", everywhere, scatters | uneven},
	}
)

// arguments are those of any collective.
type arguments struct {
	send, recv   collective.Buffer
	sends, recvs []collective.Buffer
	op           collective.Op
	root         int
}

func (k *kind) call(ctx context.Context, c *collective.Comm, a arguments) error {
	switch k.name {
	case "Broadcast":
		return c.Broadcast(ctx, a.broadcast(c), a.root)
	case "Scatter":
		return c.Scatter(ctx, a.send, a.recv, a.root)
	case "Gather":
		return c.Gather(ctx, a.send, a.recv, a.root)
	case "Allgather":
		return c.Allgather(ctx, a.send, a.recv)
	case "Alltoall":
		return c.Alltoall(ctx, a.send, a.recv)
	case "Reduce":
		return c.Reduce(ctx, a.send, a.recv, a.op, a.root)
	case "Allreduce":
		return c.Allreduce(ctx, a.send, a.recv, a.op)
	case "ReduceScatter":
		return c.ReduceScatter(ctx, a.send, a.recv, a.op)
	case "Scan":
		return c.Scan(ctx, a.send, a.recv, a.op)
	case "Exscan":
		return c.Exscan(ctx, a.send, a.recv, a.op)
	case "Scatterv":
		return c.Scatterv(ctx, a.sends, a.recv, a.root)
	case "Gatherv":
		return c.Gatherv(ctx, a.send, a.recvs, a.root)
	case "Allgatherv":
		return c.Allgatherv(ctx, a.send, a.recvs)
	case "Alltoallv":
		return c.Alltoallv(ctx, a.sends, a.recvs)
	default:
		return c.Barrier(ctx)
	}
}

func (k *kind) start(c *collective.Comm, a arguments) *collective.Request {
	switch k.name {
	case "Broadcast":
		return c.Ibroadcast(a.broadcast(c), a.root)
	case "Scatter":
		return c.Iscatter(a.send, a.recv, a.root)
	case "Gather":
		return c.Igather(a.send, a.recv, a.root)
	case "Allgather":
		return c.Iallgather(a.send, a.recv)
	case "Alltoall":
		return c.Ialltoall(a.send, a.recv)
	case "Reduce":
		return c.Ireduce(a.send, a.recv, a.op, a.root)
	case "Allreduce":
		return c.Iallreduce(a.send, a.recv, a.op)
	case "ReduceScatter":
		return c.IreduceScatter(a.send, a.recv, a.op)
	case "Scan":
		return c.Iscan(a.send, a.recv, a.op)
	case "Exscan":
		return c.Iexscan(a.send, a.recv, a.op)
	case "Scatterv":
		return c.Iscatterv(a.sends, a.recv, a.root)
	case "Gatherv":
		return c.Igatherv(a.send, a.recvs, a.root)
	case "Allgatherv":
		return c.Iallgatherv(a.send, a.recvs)
	case "Alltoallv":
		return c.Ialltoallv(a.sends, a.recvs)
	default:
		return c.Ibarrier()
	}
}

func (a arguments) broadcast(c *collective.Comm) collective.Buffer {
	if c.Rank() == a.root {
		return a.send
	}
	return a.recv
}
