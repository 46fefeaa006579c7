package schedule

import "github.com/gorun-hpc/gorun/transport"

// The tree serves the rooted collectives when blocks are short.
//
// The root leads all ranks. A leader halves its range, hands the half that it is
// not in to that half's first rank, and goes on with its own. So the tree is lg p
// deep, like a binomial one, but whatever the root, every subtree is a range of
// ranks: its blocks are one message, and a reduction keeps the ranks in order.

// A subtree is ranks [lo, hi). Unless it is the whole tree, lo leads it.
type subtree struct{ lo, hi int }

// A node is a rank's place in the tree.
type node struct {
	subtree
	parent   int // not for the root
	degree   int
	children [32]subtree // the largest first
}

func (b *builder) node(rank int) node {
	n := node{subtree: subtree{0, b.Ranks}}
	for rest, leader := n.subtree, b.Root; rest.hi-rest.lo > 1; {
		mid := (rest.lo + rest.hi) / 2
		kept, given := subtree{rest.lo, mid}, subtree{mid, rest.hi}
		if leader >= mid {
			kept, given = given, kept
		}
		rest = kept
		switch {
		case rank == leader:
			n.children[n.degree] = given
			n.degree++
		case given.lo <= rank && rank < given.hi:
			n.subtree, n.parent = given, leader
			rest, leader = given, given.lo
		}
	}
	return n
}

func (b *builder) tree() {
	n := b.node(b.Rank)
	switch b.Kind {
	case transport.Broadcast:
		data := b.broadcastData()
		b.descend(&n, func(int, int) Span { return data })
	case transport.Reduce:
		b.treeReduce(&n)
	case transport.Scatter:
		all := b.bundle(&n, b.blocks(Send), b.stretch(Recv))
		b.descend(&n, all.run)
		b.copy(b.stretch(Recv), all.slice(b.Rank))
	case transport.Gather:
		all := b.bundle(&n, b.blocks(Recv), b.stretch(Send))
		b.copy(all.slice(b.Rank), b.stretch(Send))
		b.ascend(&n, &all)
	}
}

func (b *builder) broadcastData() Span {
	if b.Rank == b.Root {
		return b.stretch(Send)
	}
	return b.stretch(Recv)
}

// bundle returns where the blocks of n's subtree lie: the root has them all, a leaf
// has only its own, and the ranks between keep them in Temp.
func (b *builder) bundle(n *node, all row, own Span) row {
	if b.Rank == b.Root {
		return all
	}
	r := b.slots(-n.lo*b.block, b.block)
	if n.degree == 0 {
		r.space = own.Space
	}
	return r
}

// descend passes data from the root to the leaves.
func (b *builder) descend(n *node, share func(lo, hi int) Span) {
	if b.Rank != b.Root {
		b.recv(n.parent, share(n.lo, n.hi))
		b.wait()
	}
	for _, child := range n.children[:n.degree] {
		b.send(child.lo, share(child.lo, child.hi))
	}
	b.wait()
}

// ascend brings each rank's slice of all to the root.
func (b *builder) ascend(n *node, all *row) {
	for _, child := range n.children[:n.degree] {
		b.recv(child.lo, all.run(child.lo, child.hi))
	}
	b.wait()
	if b.Rank != b.Root {
		b.send(n.parent, all.run(n.lo, n.hi))
	}
}

func (b *builder) treeReduce(n *node) {
	sum, inbox, acc := b.stretch(Send), b.scratch(0), b.accumulator()
	for i := n.degree - 1; i >= 0; i-- {
		child := n.children[i].lo
		b.recv(child, inbox)
		b.merge(acc, sum, inbox, child)
		sum = acc
	}
	if b.Rank == b.Root {
		b.copy(acc, sum)
	} else {
		b.send(n.parent, sum)
	}
}

// accumulator returns where a rank of a Reduce keeps its sums. It is not scratch(0).
func (b *builder) accumulator() Span {
	if b.Rank == b.Root {
		return b.stretch(Recv)
	}
	return b.scratch(1)
}
