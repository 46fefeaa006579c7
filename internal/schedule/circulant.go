package schedule

import "github.com/gorun-hpc/gorun/transport"

// The circulant algorithms (Bruck's allgather, with Träff's distances and his
// reduce-scatter) take lg p steps and move the fewest bytes, for any p.
//
// The ranks stand in a circle, and the data has a slice for each. In the allgather
// a rank holds the slices of an arc that starts at itself. Each round it gets as
// many again, or one fewer, from the rank at the end of that arc. The reduce-scatter
// is the same backwards: a rank gives away the far half of its arc, and folds what
// it gets into the near half. That mixes the ranks up, so it needs a commutative
// operation; but each slice is finished by one rank, so all get the same bits.
//
// Slices stay where they are in the buffer, so an arc that wraps round is two messages.
//
//	Allreduce = reduce-scatter + allgather
//	Reduce    = reduce-scatter + gather up the tree
//	Broadcast = scatter down the tree + allgather

func (b *builder) circulant() {
	switch b.Kind {
	case transport.Broadcast:
		data, n := b.cut(b.broadcastData()), b.node(b.Rank)
		b.descend(&n, data.run)
		b.allgatherRest(&data, func(rank int) int {
			n := b.node(rank)
			return n.hi - n.lo
		})
	case transport.Reduce:
		in, acc, inbox, n := b.cut(b.stretch(Send)), b.cut(b.accumulator()), b.cut(b.scratch(0)), b.node(b.Rank)
		b.reduceScatter(acc.slice(b.Rank), &in, &acc, &inbox)
		b.ascend(&n, &acc)
	case transport.Allreduce:
		in, acc, inbox := b.cut(b.stretch(Send)), b.cut(b.stretch(Recv)), b.cut(b.scratch(0))
		b.reduceScatter(acc.slice(b.Rank), &in, &acc, &inbox)
		b.allgather(&acc)
	case transport.ReduceScatter:
		n := b.hi - b.lo
		in, acc, inbox := b.blocks(Send), b.slots(0, n), b.slots(b.Ranks*n, n)
		if in.gap > 0 {
			for rank := range b.Ranks {
				b.copy(acc.slice(rank), in.slice(rank))
			}
			in = acc
		}
		b.reduceScatter(b.stretch(Recv), &in, &acc, &inbox)
	case transport.Allgather:
		// Only the copy is done in segments. The last one moves the whole blocks.
		all := b.blocks(Recv)
		b.copy(all.slice(b.Rank), b.stretch(Send))
		if b.hi == b.block {
			all.base, all.gap = 0, 0
			b.allgather(&all)
		}
	case transport.Allgatherv:
		b.allgatherParts()
	}
}

// round returns the length of an arc before it grows, and after, when k rounds follow.
func (b *builder) round(k int) (near, far int) {
	return (b.Ranks-1)>>(k+1) + 1, (b.Ranks-1)>>k + 1
}

// allgather fills a row of which each rank holds its own slice.
func (b *builder) allgather(all *row) { b.allgatherRest(all, func(int) int { return 1 }) }

// allgatherRest fills a row of which each rank holds an arc of the given length.
func (b *builder) allgatherRest(all *row, held func(rank int) int) {
	ours := held(b.Rank)
	for k := rounds(b.Ranks) - 1; k >= 0; k-- {
		near, far := b.round(k)
		to, from := b.ahead(-near), b.ahead(near)
		if lacks := max(near, held(to)); lacks < far {
			for _, s := range all.arc(b.wrap(to+lacks), far-lacks) {
				b.send(to, s)
			}
		}
		if lacks := max(near, ours); lacks < far {
			for _, s := range all.arc(b.ahead(lacks), far-lacks) {
				b.recv(from, s)
			}
		}
		b.wait()
	}
}

// allgatherParts is the allgather with a message for each part. A long part thus
// spreads down a tree: its owner sends it lg p times and not p-1, and it makes lg p
// hops and not the p-1 of a ring.
func (b *builder) allgatherParts() {
	for k := rounds(b.Ranks) - 1; k >= 0; k-- {
		near, far := b.round(k)
		for i := range far - near {
			if i%b.window == 0 {
				b.wait()
			}
			if i == 0 {
				b.send(b.ahead(-near), b.part(Send, 0))
			} else {
				b.send(b.ahead(-near), b.part(Recv, b.ahead(i)))
			}
			b.recv(b.ahead(near), b.part(Recv, b.ahead(near+i)))
		}
	}
	b.copy(b.part(Recv, b.Rank), b.part(Send, 0))
}

// reduceScatter sets dst to the sum of all ranks' slices of in for this rank. The
// rows are cut alike, and acc may be in.
func (b *builder) reduceScatter(dst Span, in, acc, inbox *row) {
	if b.Ranks == 1 {
		b.copy(dst, in.slice(0))
	}
	for k := range rounds(b.Ranks) {
		near, far := b.round(k)
		n := far - near
		for _, s := range in.arc(b.ahead(near), n) {
			b.send(b.ahead(near), s)
		}
		ours, theirs, sums := in.arc(b.Rank, n), inbox.arc(b.Rank, n), acc.arc(b.Rank, n)
		for _, s := range theirs {
			b.recv(b.ahead(-near), s)
		}
		b.wait()
		if near == 1 {
			sums[0] = dst
		}
		for i := range sums {
			b.combine(sums[i], ours[i], theirs[i])
		}
		if n < near {
			b.copy(acc.slice(b.ahead(n)), in.slice(b.ahead(n)))
		}
		in = acc
	}
}
