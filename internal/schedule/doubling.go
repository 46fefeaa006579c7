package schedule

import (
	"math/bits"

	"github.com/gorun-hpc/gorun/transport"
)

// Recursive doubling reduces short blocks in the fewest steps. Each rank holds the
// sum of a range of ranks, and in each round joins it with that of the next range,
// the lower one on the left. So the operation need only be associative.
//
// In Allreduce two partners compute the same expression, and so the same bits.
// That takes a power of two of ranks, so the first ones pair up until it is, and
// one of each pair sits the rounds out. In a scan, a rank's range ends at itself
// and grows downwards.

func (b *builder) doubling() {
	switch b.Kind {
	case transport.Allreduce:
		b.doublingAllreduce()
	case transport.Scan:
		b.doublingScan(0, b.stretch(Send))
	case transport.Exscan:
		// This is a Scan among the ranks from 1 on, of the inputs moved up by one.
		if b.Rank+1 < b.Ranks {
			b.send(b.Rank+1, b.stretch(Send))
		}
		if b.Rank > 0 {
			b.recv(b.Rank-1, b.scratch(1))
			b.wait()
			b.doublingScan(1, b.scratch(1))
		}
	}
}

func (b *builder) doublingAllreduce() {
	sum, inbox, result := b.stretch(Send), b.scratch(0), b.stretch(Recv)
	players := 1 << (bits.Len(uint(b.Ranks)) - 1)
	pairs := b.Ranks - players
	paired, seat := b.Rank < 2*pairs, b.Rank-pairs
	if paired {
		if b.Rank%2 == 1 {
			b.send(b.Rank-1, sum)
			b.wait()
			b.recv(b.Rank-1, result)
			return
		}
		b.recv(b.Rank+1, inbox)
		b.combine(result, sum, inbox)
		sum, seat = result, b.Rank/2
	}
	for d := 1; d < players; d *= 2 {
		partner := seat ^ d
		peer := partner + min(partner, pairs)
		b.send(peer, sum)
		b.recv(peer, inbox)
		b.merge(result, sum, inbox, peer)
		sum = result
	}
	b.copy(result, sum)
	if paired {
		b.send(b.Rank+1, result)
	}
}

// doublingScan scans the inputs of the ranks from first on.
func (b *builder) doublingScan(first int, input Span) {
	sum, inbox, result := input, b.scratch(0), b.stretch(Recv)
	for d := 1; d < b.Ranks-first; d *= 2 {
		if b.Rank+d < b.Ranks {
			b.send(b.Rank+d, sum)
		}
		if b.Rank-d >= first {
			b.recv(b.Rank-d, inbox)
			b.combine(result, inbox, sum)
			sum = result
		}
	}
	b.copy(result, sum)
}

// merge combines this rank's sum with a peer's, in the order of the ranks.
func (b *builder) merge(dst, ours, theirs Span, peer int) {
	if peer < b.Rank {
		ours, theirs = theirs, ours
	}
	b.combine(dst, ours, theirs)
}
