package schedule

import "github.com/gorun-hpc/gorun/transport"

// An order that allows no regrouping leaves no partial sums to pass on, except along
// a chain of p steps. So short blocks travel as they are, in lg p steps, to each
// rank that has a result, and it folds them at once.

func (b *builder) gathered() {
	own, all := b.stretch(Send), b.slots(0, b.block)
	if b.Kind != transport.Reduce {
		b.copy(all.slice(b.Rank), own)
		b.allgather(&all)
		b.foldRanks(b.stretch(Recv), b.inputs(b.Rank), all.slice)
		return
	}
	n := b.node(b.Rank)
	all = b.bundle(&n, all, own)
	b.copy(all.slice(b.Rank), own)
	b.ascend(&n, &all)
	if b.Rank == b.Root {
		b.foldRanks(b.stretch(Recv), b.Ranks, all.slice)
	}
}
