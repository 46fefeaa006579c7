package main

import "context"

var (
	barrier = &pattern{
		name: "barrier", about: "no data moves",
		empty: true, plan: planBarrier,
	}
	broadcast = &pattern{
		name: "broadcast", about: "time includes a barrier",
		rooted: true, plan: planBroadcast,
	}
	reduce = &pattern{
		name: "reduce", about: "time includes a barrier",
		rooted: true, reduces: true, plan: planReduce,
	}
	allreduce = &pattern{
		name: "allreduce", about: "busbw is algbw times 2(n-1)/n",
		reduces: true, plan: planAllreduce,
		bandwidth: func(n float64) (alg, bus float64) { return 1, 2 * (n - 1) / n },
	}
	scatter = &pattern{
		name: "scatter", about: aboutPieces + "; time includes a barrier",
		rooted: true, pieces: true, plan: planScatter, bandwidth: bandwidthOfPieces,
	}
	gather = &pattern{
		name: "gather", about: aboutPieces + "; time includes a barrier",
		rooted: true, pieces: true, plan: planGather, bandwidth: bandwidthOfPieces,
	}
	allgather = &pattern{
		name: "allgather", about: aboutPieces,
		pieces: true, plan: planAllgather, bandwidth: bandwidthOfPieces,
	}
	reduceScatter = &pattern{
		name: "reducescatter", about: aboutPieces,
		reduces: true, pieces: true, plan: planReduceScatter, bandwidth: bandwidthOfPieces,
	}
	alltoall = &pattern{
		name: "alltoall", about: "size and count are per pair of ranks, algbw counts all n pieces",
		pieces: true, plan: planAlltoall, bandwidth: bandwidthOfPieces,
	}
)

const aboutPieces = "size and count are per rank, algbw counts all n pieces"

func bandwidthOfPieces(n float64) (alg, bus float64) { return n, (n - 1) / n }

func planBarrier(ctx context.Context, e *endpoint) part {
	return part{call: func() error { return e.comm.Barrier(ctx) }}
}

// thenBarrier ends a rooted collective. Otherwise some ranks could run ahead, and
// calls would overlap.
func (e *endpoint) thenBarrier(ctx context.Context, err error) error {
	if err != nil {
		return err
	}
	return e.comm.Barrier(ctx)
}

func planBroadcast(ctx context.Context, e *endpoint) part {
	p, data := part{receives: []origin{{rank: e.root}}}, e.recv.at(0)
	if e.rank == e.root {
		p, data = part{sends: 1}, e.send.at(0)
	}
	p.call = func() error { return e.thenBarrier(ctx, e.comm.Broadcast(ctx, data, e.root)) }
	return p
}

func planReduce(ctx context.Context, e *endpoint) part {
	p, send, recv := part{sends: 1}, e.send.at(0), e.recv.at(0)
	if e.rank == e.root {
		p.receives = []origin{{rank: everyRank}}
	}
	p.call = func() error { return e.thenBarrier(ctx, e.comm.Reduce(ctx, send, recv, e.op, e.root)) }
	return p
}

func planAllreduce(ctx context.Context, e *endpoint) part {
	p, send, recv := part{sends: 1, receives: []origin{{rank: everyRank}}}, e.send.at(0), e.recv.at(0)
	p.call = func() error { return e.comm.Allreduce(ctx, send, recv, e.op) }
	return p
}

func planScatter(ctx context.Context, e *endpoint) part {
	p, send, recv := part{receives: []origin{{e.root, e.rank}}}, e.send.first(e.ranks), e.recv.at(0)
	if e.rank == e.root {
		p.sends = e.ranks
	}
	p.call = func() error { return e.thenBarrier(ctx, e.comm.Scatter(ctx, send, recv, e.root)) }
	return p
}

func planGather(ctx context.Context, e *endpoint) part {
	p, send, recv := part{sends: 1}, e.send.at(0), e.recv.first(e.ranks)
	if e.rank == e.root {
		p.receives = e.fromEachRank(0)
	}
	p.call = func() error { return e.thenBarrier(ctx, e.comm.Gather(ctx, send, recv, e.root)) }
	return p
}

func planAllgather(ctx context.Context, e *endpoint) part {
	p, send, recv := part{sends: 1, receives: e.fromEachRank(0)}, e.send.at(0), e.recv.first(e.ranks)
	p.call = func() error { return e.comm.Allgather(ctx, send, recv) }
	return p
}

func planReduceScatter(ctx context.Context, e *endpoint) part {
	p, send, recv := part{sends: e.ranks, receives: []origin{{everyRank, e.rank}}}, e.send.first(e.ranks), e.recv.at(0)
	p.call = func() error { return e.comm.ReduceScatter(ctx, send, recv, e.op) }
	return p
}

func planAlltoall(ctx context.Context, e *endpoint) part {
	p, send, recv := part{sends: e.ranks, receives: e.fromEachRank(e.rank)}, e.send.first(e.ranks), e.recv.first(e.ranks)
	p.call = func() error { return e.comm.Alltoall(ctx, send, recv) }
	return p
}

// fromEachRank returns the given block of each rank, in order.
func (e *endpoint) fromEachRank(block int) []origin {
	origins := make([]origin, e.ranks)
	for rank := range origins {
		origins[rank] = origin{rank, block}
	}
	return origins
}
