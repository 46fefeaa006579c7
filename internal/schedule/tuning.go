package schedule

import "github.com/gorun-hpc/gorun/transport"

// tuning holds the thresholds, which are in bytes unless said. They come from
// counting steps and bytes, and from MPICH's, not from measurement.
type tuning struct {
	// short is the longest block that is passed on whole in every round, which
	// halves the steps and multiplies the bytes by lg p.
	short int
	// message is how many bytes cost about as much as one more message. Blocks up
	// to this length are bundled on their way to or from one rank.
	message int
	// bruck is the longest block that is bundled in an exchange of all with all,
	// where it makes half of lg p hops. Fewer than bruckRanks ranks gain nothing.
	bruck, bruckRanks int

	segment int // the most that a fold writes; twice this fits in temp
	piece   int // the longest message of a direct exchange; a window of them fits in temp
	temp    int
	window  int // the most sends in a step, and the most receives; a tree has up to lg p
}

var tuned = tuning{
	short:      8 << 10,
	message:    1 << 10,
	bruck:      256,
	bruckRanks: 8,
	segment:    4 << 20,
	piece:      512 << 10,
	temp:       MaxTemp,
	window:     32,
}

// An algorithm is a family of schedules. Each has a file, which explains it.
type algorithm uint8

const (
	tree algorithm = iota
	doubling
	circulant
	gathered
	bruck
	direct
)

func (t *tuning) choose(p *Problem) algorithm {
	block := p.Count * p.Width
	bundles := func(limit int) bool { return block <= limit && block*p.Ranks <= t.segment }
	switch p.Kind {
	case transport.Broadcast:
		if block <= t.short {
			return tree
		}
		return circulant
	case transport.Scatter, transport.Gather:
		if bundles(t.message) {
			return tree
		}
	case transport.Allgather, transport.Allgatherv:
		return circulant
	case transport.ReduceScatter, transport.Alltoall:
		if p.Kind.Reduces() && p.Order == Commutative && p.Ranks*p.Width <= t.segment {
			return circulant
		}
		if bundles(t.bruck) && p.Ranks >= t.bruckRanks {
			return bruck
		}
	case transport.Reduce, transport.Allreduce, transport.Scan, transport.Exscan:
		if p.Order <= Associative {
			return t.chooseRegrouped(p)
		}
		if bundles(t.message) {
			return gathered
		}
	}
	return direct
}

// chooseRegrouped chooses for a reduction of one block whose ranks may be grouped freely.
func (t *tuning) chooseRegrouped(p *Problem) algorithm {
	whole := doubling
	if p.Kind == transport.Reduce {
		whole = tree
	}
	block := p.Count * p.Width
	if block <= t.short || p.Count == 1 {
		return whole
	}
	// The circulant reduction is balanced only if a segment has an element for each
	// rank. Without that many in the whole block, nothing is.
	if p.Order == Commutative && !scans(p.Kind) && (p.Ranks*p.Width <= t.segment || p.Count < p.Ranks) {
		return circulant
	}
	// A direct exchange costs a rank at least a message and an element from every other.
	if block <= p.Ranks*max(t.message, p.Width)/max(rounds(p.Ranks), 1) {
		return whole
	}
	return direct
}

// stride returns how many elements of a block a segment takes.
func (t *tuning) stride(p *Problem, a algorithm) int {
	elements := func(bytes int) int { return max(bytes/p.Width, 1) }
	switch {
	case swaps(p.Kind) && a == direct:
		return elements(t.piece)
	case p.Kind == transport.ReduceScatter && a == direct:
		return elements(min(t.piece, t.temp/p.Ranks))
	case p.Kind == transport.ReduceScatter:
		return elements(t.segment / p.Ranks)
	case p.Kind.Reduces() && a == direct:
		return elements(min(t.piece, t.temp/p.Ranks)) * p.Ranks
	case a == circulant && p.Ranks*p.Width <= t.segment:
		return elements(t.segment/p.Ranks) * p.Ranks // so that the slices are even
	}
	return elements(t.segment)
}
