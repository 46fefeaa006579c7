package schedule

import "github.com/gorun-hpc/gorun/transport"

// Bruck's exchange takes short blocks from every rank to every rank in lg p steps.
//
// A rank puts the block that has j ranks to go in slot j. There is a round for each
// power of two d, in which the slots whose number has that bit are packed, sent d
// ranks on, and unpacked to the same slots. In the end, slot j holds the block from
// j ranks back. Alltoall copies those out, and ReduceScatter folds them at once.

func (b *builder) bruck() {
	p := b.Ranks
	in, slots := b.blocks(Send), b.slots(0, b.block)
	outbox, inbox := b.slots(p*b.block, b.block), b.slots((p+p/2)*b.block, b.block)
	b.copy(slots.run(0, p-b.Rank), in.run(b.Rank, p))
	b.copy(slots.run(p-b.Rank, p), in.run(0, b.Rank))
	for d := 1; d < p; d *= 2 {
		packed := 0
		for j := d; j < p; j += 2 * d {
			n := min(d, p-j)
			b.copy(outbox.run(packed, packed+n), slots.run(j, j+n))
			packed += n
		}
		b.send(b.ahead(d), outbox.run(0, packed))
		b.recv(b.ahead(-d), inbox.run(0, packed))
		for j, i := d, 0; j < p; j, i = j+2*d, i+d {
			n := min(d, p-j)
			b.copy(slots.run(j, j+n), inbox.run(i, i+n))
		}
	}
	from := func(rank int) Span { return slots.slice(b.ahead(-rank)) }
	if b.Kind == transport.ReduceScatter {
		b.foldRanks(b.stretch(Recv), p, from)
		return
	}
	out := b.blocks(Recv)
	for rank := range p {
		b.copy(out.slice(rank), from(rank))
	}
}
