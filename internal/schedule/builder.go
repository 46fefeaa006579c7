package schedule

import "github.com/gorun-hpc/gorun/transport"

// A builder writes one segment. Its methods read as a program: a message joins the
// current step, unless a fold or a wait has ended that. They drop empty spans, and
// so empty steps, which spares the algorithms the case of fewer elements than ranks.
type builder struct {
	*Problem
	out    *Schedule
	window int
	block  int  // bytes in a block
	lo, hi int  // the segment's stretch of each block or part
	turn   int  // the segment's window of peers, if it has one
	open   bool // the last step takes more messages
}

func (b *builder) send(peer int, s Span) {
	if s.Len() > 0 {
		step := b.messageStep()
		step.Sends = extend(&b.out.sends, step.Sends, Message{peer, s})
	}
}

func (b *builder) recv(peer int, s Span) {
	if s.Len() > 0 {
		step := b.messageStep()
		step.Recvs = extend(&b.out.recvs, step.Recvs, Message{peer, s})
		b.reserve(s)
	}
}

// wait makes later messages start only when the earlier ones are done.
func (b *builder) wait() { b.open = false }

// copy takes it that whatever goes straight from Send to Recv is the rank's own
// block, which in place is there already.
func (b *builder) copy(dst, src Span) {
	if dst != src && (!b.InPlace || dst.Space != Recv || src.Space != Send) {
		b.out.srcs = append(b.out.srcs, src)
		b.fold(dst, b.lastSources(1))
	}
}

func (b *builder) combine(dst, left, right Span) {
	b.out.srcs = append(b.out.srcs, left, right)
	b.fold(dst, b.lastSources(2))
}

// foldRanks folds the inputs of the first n ranks at once.
func (b *builder) foldRanks(dst Span, n int, input func(rank int) Span) {
	if n == 1 {
		b.copy(dst, input(0))
	} else if n > 1 && dst.Len() > 0 {
		b.fold(dst, b.listRanks(n, input))
	}
}

// fold keeps srcs, which must be in the Schedule's own memory.
func (b *builder) fold(dst Span, srcs []Span) {
	if dst.Len() == 0 {
		return
	}
	s := b.out
	if len(s.Steps) == 0 {
		s.Steps = append(s.Steps, Step{})
	}
	step := &s.Steps[len(s.Steps)-1]
	step.Folds = extend(&s.folds, step.Folds, Fold{dst, srcs})
	b.reserve(dst)
	b.wait()
}

func (b *builder) lastSources(n int) []Span { return b.out.srcs[len(b.out.srcs)-n:] }

func (b *builder) listRanks(n int, input func(rank int) Span) []Span {
	for rank := range n {
		b.out.srcs = append(b.out.srcs, input(rank))
	}
	return b.lastSources(n)
}

func (b *builder) messageStep() *Step {
	s := b.out
	if !b.open {
		s.Steps, b.open = append(s.Steps, Step{}), true
	}
	return &s.Steps[len(s.Steps)-1]
}

// reserve makes Temp long enough for a span that is written.
func (b *builder) reserve(s Span) {
	if s.Space == Temp {
		b.out.Temp = max(b.out.Temp, s.Hi)
	}
}

// extend adds x to a list that lies at the end of pool.
func extend[T Message | Fold](pool *[]T, list []T, x T) []T {
	*pool = append(*pool, x)
	return (*pool)[len(*pool)-len(list)-1:]
}

// ahead returns the rank that is d further round the circle, for d from -Ranks to Ranks.
func (b *builder) ahead(d int) int { return b.wrap(b.Rank + d) }

func (b *builder) wrap(rank int) int {
	if rank < 0 {
		return rank + b.Ranks
	}
	if rank >= b.Ranks {
		return rank - b.Ranks
	}
	return rank
}

// inputs returns how many ranks, from the first, contribute to a rank's result.
func (b *builder) inputs(rank int) int {
	switch b.Kind {
	case transport.Scan:
		return rank + 1
	case transport.Exscan:
		return rank
	}
	return b.Ranks
}
