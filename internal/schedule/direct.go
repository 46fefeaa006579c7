package schedule

import "github.com/gorun-hpc/gorun/transport"

// The direct algorithms send each byte straight to the rank that needs it, to a
// window of peers at a time. That is p-1 messages, so they are for long blocks.
//
// When all send to all, ranks meet in pairs: meeting i is between those whose sum
// is i, modulo p. A block thus leaves in the step in which its replacement comes,
// so a rank that works in place needs room for only one window, and no other rank
// needs to know of it.
//
// A reduction gives each rank one slice of all the inputs to fold. That allows any
// Order, and moves as few bytes as the circulant one.

func (b *builder) direct() {
	switch b.Kind {
	case transport.Scatter:
		in := b.blocks(Send)
		b.scatter(in.slice, b.stretch(Recv))
	case transport.Scatterv:
		b.scatter(b.sendPart, b.recvPart(0))
	case transport.Gather:
		out := b.blocks(Recv)
		b.gather(b.stretch(Send), out.slice)
	case transport.Gatherv:
		b.gather(b.sendPart(0), b.recvPart)
	case transport.Alltoall:
		in, out := b.blocks(Send), b.blocks(Recv)
		b.swap(in.slice, out.slice, b.InPlace)
	case transport.Alltoallv:
		b.swap(b.sendPart, b.recvPart, b.InPlace && b.Swaps)
	case transport.ReduceScatter:
		in := b.blocks(Send)
		b.foldSlices(b.stretch(Recv), &in)
	case transport.Allreduce:
		in, out := b.cut(b.stretch(Send)), b.cut(b.stretch(Recv))
		b.foldSlices(out.slice(b.Rank), &in)
		b.allgather(&out)
	case transport.Reduce:
		in, out := b.cut(b.stretch(Send)), b.cut(b.stretch(Recv))
		sum := out.slice(b.Rank)
		if b.Rank != b.Root {
			slots := b.slots(0, sum.Len())
			sum = slots.slice(b.Rank)
		}
		b.foldSlices(sum, &in)
		b.gather(sum, out.slice)
	case transport.Scan, transport.Exscan:
		b.directScan()
	}
}

func (b *builder) sendPart(i int) Span { return b.part(Send, i) }

func (b *builder) recvPart(i int) Span { return b.part(Recv, i) }

func (b *builder) scatter(in func(rank int) Span, own Span) {
	if b.Rank != b.Root {
		b.recv(b.Root, own)
		return
	}
	b.meetAll(func(peer int) { b.send(peer, in(peer)) })
	b.copy(own, in(b.Rank))
}

func (b *builder) gather(own Span, out func(rank int) Span) {
	if b.Rank != b.Root {
		b.send(b.Root, own)
		return
	}
	b.meetAll(func(peer int) { b.recv(peer, out(peer)) })
	b.copy(out(b.Rank), own)
}

// meet visits the peers of one window, which may include this rank.
func (b *builder) meet(turn int, visit func(peer int)) {
	for i := turn * b.window; i < min((turn+1)*b.window, b.Ranks); i++ {
		visit(b.wrap(i - b.Rank))
	}
}

// meetAll visits every other rank, with a step for each window.
func (b *builder) meetAll(visit func(peer int)) {
	for turn := range ceilDiv(b.Ranks, b.window) {
		b.meet(turn, func(peer int) {
			if peer != b.Rank {
				visit(peer)
			}
		})
		b.wait()
	}
}

// swap exchanges with the segment's window of peers. If in and out are the same
// memory, what comes waits in Temp until what was there has gone.
func (b *builder) swap(in, out func(rank int) Span, same bool) {
	used := 0
	landing := func(peer int) Span {
		if !same {
			return out(peer)
		}
		lo := used
		used += out(peer).Len()
		return Span{Space: Temp, Lo: lo, Hi: used}
	}
	b.meet(b.turn, func(peer int) {
		if peer != b.Rank {
			b.send(peer, in(peer))
			b.recv(peer, landing(peer))
		}
	})
	used = 0
	b.meet(b.turn, func(peer int) {
		if peer == b.Rank {
			b.copy(out(peer), in(peer))
		} else {
			b.copy(out(peer), landing(peer))
		}
	})
}

// transpose brings this rank's slice of in from the first n ranks, itself aside, to Temp.
func (b *builder) transpose(in *row, n int) row {
	slots := b.slots(0, in.slice(b.Rank).Len())
	b.meetAll(func(peer int) {
		if b.Rank < n {
			b.send(peer, in.slice(peer))
		}
		if peer < n {
			b.recv(peer, slots.slice(peer))
		}
	})
	return slots
}

// foldSlices sets dst to the sum of all ranks' slices of in for this rank.
func (b *builder) foldSlices(dst Span, in *row) {
	slots := b.transpose(in, b.Ranks)
	b.foldRanks(dst, b.Ranks, func(rank int) Span {
		if rank == b.Rank {
			return in.slice(rank)
		}
		return slots.slice(rank)
	})
}

// directScan turns each slot into the sum of those up to it, and sends the sums back.
func (b *builder) directScan() {
	in, out, n := b.cut(b.stretch(Send)), b.cut(b.stretch(Recv)), b.inputs(b.Ranks-1)
	slots := b.transpose(&in, n)
	if b.Rank < n {
		b.copy(slots.slice(b.Rank), in.slice(b.Rank))
	}
	switch {
	case slots.pitch == 0:
	case b.Order == AtOnce:
		// From the last, so that the lower slots still hold inputs.
		inputs := b.listRanks(n, slots.slice)
		for i := n - 1; i > 0; i-- {
			b.fold(inputs[i], inputs[:i+1])
		}
	default:
		for i := 1; i < n; i++ {
			b.combine(slots.slice(i), slots.slice(i-1), slots.slice(i))
		}
	}
	b.meetAll(func(peer int) {
		if n := b.inputs(peer); n > 0 {
			b.send(peer, slots.slice(n-1))
		}
		if b.inputs(b.Rank) > 0 {
			b.recv(peer, out.slice(peer))
		}
	})
	if n := b.inputs(b.Rank); n > 0 {
		b.copy(out.slice(b.Rank), slots.slice(n-1))
	}
}
