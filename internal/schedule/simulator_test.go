package schedule

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gorun-hpc/gorun/transport"
)

// The simulator runs all ranks' schedules on symbols. Memory is a cell for each
// element, so wide elements make buffers of gigabytes cheap. Every send waits for its
// receive, which is the worst case for deadlock.

// A cell holds an expression of the same element of the ranks' Send buffers.
type cell struct {
	expr    expr
	element int32
}

// A segment is a Schedule with cells for spans, which is small enough to keep 4,096 of.
type segment struct {
	steps     []struct{ sends, recvs, words int }
	transfers []transfer
	words     []int32 // each fold's length, destination, number of sources, and sources
}

type transfer struct{ peer, at, n int32 }

const matched = -1 // as a transfer's peer

type process struct {
	auditor
	memory []cell
	base   [3]int // of each space; a block or part takes the job's Count of cells

	segment
	next, segments int
	rest           segment // the steps that have not finished
	running        bool    // the first of those has started
	sends, recvs   []transfer
	pending        int
	// The most steps of messages in a chain that leads to the start of this step, and to its end.
	started, finished int
}

type simulation struct {
	*job
	exprs     *exprs
	processes []process
	ready     []*process
	schedule  Schedule
	sums      []cell
}

// A cost is what the busiest rank does in either direction, and the longest chain of steps.
type cost struct{ steps, messages, bytes int }

func simulate(j *job) (cost, error) {
	s := simulation{job: j, exprs: newExprs(j.Ranks), processes: make([]process, j.Ranks)}
	for rank := range s.processes {
		p := &s.processes[rank]
		s.load(p, rank)
		if p.segments != s.processes[0].segments && !varies(j.Kind) {
			return cost{}, errors.New("ranks disagree on the segments")
		}
		if p.segments > 0 {
			if err := s.compile(p); err != nil {
				return cost{}, fmt.Errorf("rank %d, segment 0: %w", rank, err)
			}
		}
		s.ready = append(s.ready, p)
	}
	for len(s.ready) > 0 {
		p := s.ready[len(s.ready)-1]
		s.ready = s.ready[:len(s.ready)-1]
		if err := s.advance(p); err != nil {
			return cost{}, fmt.Errorf("rank %d, segment %d: %w", p.Rank, p.next-1, err)
		}
	}
	for i := range s.processes {
		if p := &s.processes[i]; p.pending > 0 {
			return cost{}, fmt.Errorf("rank %d waits for ever, with sends %v and receives %v", i, p.sends, p.recvs)
		}
	}
	var c cost
	for i := range s.processes {
		p := &s.processes[i]
		if err := s.checkResult(p); err != nil {
			return cost{}, fmt.Errorf("rank %d: %w", i, err)
		}
		c.steps = max(c.steps, p.finished)
		c.messages = max(c.messages, p.sent.messages, p.received.messages)
		c.bytes = max(c.bytes, p.sent.bytes, p.received.bytes)
	}
	return c, nil
}

// load lays out a rank's buffers, fills its Send, and builds its first segment.
func (s *simulation) load(p *process, rank int) {
	p.auditor = newAuditor(s.job, rank)
	p.segments = s.tuning.segments(&p.Problem)
	send, recv := s.parts(rank)
	p.base = [3]int{Recv: send * s.Count, Temp: (send + recv) * s.Count}
	if p.InPlace && !p.sharesOwnPartOnly() {
		p.base = [3]int{Temp: max(send, recv) * s.Count}
		if send < recv {
			p.base[Send] = rank * s.Count
		} else if recv < send {
			p.base[Recv] = rank * s.Count
		}
	}
	temp := 0
	if p.segments > 0 {
		s.build(p)
		temp = int(s.cells(s.schedule.Temp))
	}
	p.memory = make([]cell, p.base[Temp], p.base[Temp]+temp)
	for i := range send * s.Count {
		p.memory[p.base[Send]+i] = cell{input(rank), int32(i)}
	}
}

func (p *process) sharesOwnPartOnly() bool {
	return p.InPlace && p.Kind == transport.Alltoallv && !p.Swaps
}

// partAt returns the cell at which a block or part starts.
func (s *simulation) partAt(p *process, space Space, part int) int {
	if space == Recv && part == p.Rank && p.sharesOwnPartOnly() {
		space = Send
	}
	return p.base[space] + part*s.Count
}

func (s *simulation) cells(bytes int) int32 {
	if s.Width == 1 {
		return int32(bytes)
	}
	return int32(bytes / s.Width)
}

// build makes s.schedule p's next segment.
func (s *simulation) build(p *process) {
	s.tuning.build(&s.schedule, &p.Problem, p.next)
	p.next++
	if s.tamper != nil {
		s.tamper(p.Rank, &s.schedule)
	}
}

// compile audits s.schedule, and gives it to p with a fresh Temp.
func (s *simulation) compile(p *process) error {
	if err := p.audit(&s.schedule); err != nil {
		return err
	}
	p.memory = append(p.memory[:p.base[Temp]], make([]cell, s.cells(s.schedule.Temp))...)

	at := func(span *Span) int32 { return int32(s.partAt(p, span.Space, span.Part)) + s.cells(span.Lo) }
	p.steps = p.steps[:0]
	p.transfers = slices.Grow(p.transfers[:0], len(s.schedule.sends)+len(s.schedule.recvs))
	p.words = slices.Grow(p.words[:0], 3*len(s.schedule.folds)+len(s.schedule.srcs))
	for _, step := range s.schedule.Steps {
		for _, list := range [][]Message{step.Sends, step.Recvs} {
			for i := range list {
				m := &list[i]
				p.transfers = append(p.transfers, transfer{int32(m.Peer), at(&m.Span), s.cells(m.Len())})
			}
		}
		before := len(p.words)
		for i := range step.Folds {
			f := &step.Folds[i]
			p.words = append(p.words, s.cells(f.Dst.Len()), at(&f.Dst), int32(len(f.Srcs)))
			for i := range f.Srcs {
				p.words = append(p.words, at(&f.Srcs[i]))
			}
		}
		p.steps = append(p.steps, struct{ sends, recvs, words int }{len(step.Sends), len(step.Recvs), len(p.words) - before})
	}
	p.rest = p.segment
	return nil
}

// advance finishes p's step, whose messages are done, and runs p until it has to wait.
func (s *simulation) advance(p *process) error {
	for p.pending == 0 {
		if p.running {
			n := p.rest.steps[0].words
			if err := s.fold(p.memory, p.rest.words[:n]); err != nil {
				return err
			}
			p.rest.steps, p.rest.words, p.running = p.rest.steps[1:], p.rest.words[n:], false
		}
		for len(p.rest.steps) == 0 {
			if p.next == p.segments {
				return nil
			}
			s.build(p)
			if err := s.compile(p); err != nil {
				return err
			}
		}
		if err := s.start(p); err != nil {
			return err
		}
	}
	return nil
}

// start posts the messages of p's next step, and delivers those whose other end is waiting.
func (s *simulation) start(p *process) error {
	step, list := p.rest.steps[0], p.rest.transfers
	p.running, p.pending, p.started = true, step.sends+step.recvs, p.finished
	p.sends, p.recvs, p.rest.transfers = list[:step.sends], list[step.sends:p.pending], list[p.pending:]
	for _, t := range p.recvs {
		for i := range t.n {
			c := &p.memory[t.at+i]
			if c.expr == arriving {
				return errors.New("two receives overlap")
			}
			c.expr = arriving
		}
	}
	for _, t := range p.sends {
		if err := readable(p.memory[t.at:][:t.n]); err != nil {
			return err
		}
	}
	for i := range p.sends {
		if err := s.match(p, &p.sends[i], true); err != nil {
			return err
		}
	}
	for i := range p.recvs {
		if err := s.match(p, &p.recvs[i], false); err != nil {
			return err
		}
	}
	return nil
}

func readable(cells []cell) error {
	for _, c := range cells {
		switch c.expr {
		case arriving:
			return errors.New("a receive overlaps a send")
		case unset:
			return errors.New("reads memory that is not initialised")
		}
	}
	return nil
}

func (s *simulation) match(p *process, ours *transfer, sending bool) error {
	q := &s.processes[ours.peer]
	if q.pending == 0 {
		return nil
	}
	list := q.sends
	if sending {
		list = q.recvs
	}
	i := slices.IndexFunc(list, func(t transfer) bool { return int(t.peer) == p.Rank })
	if i < 0 {
		return nil
	}
	theirs := &list[i]
	if ours.n != theirs.n {
		return fmt.Errorf("a message has %d elements here, and %d on rank %d", ours.n, theirs.n, q.Rank)
	}
	dst, src := p.memory[ours.at:][:ours.n], q.memory[theirs.at:][:ours.n]
	if sending {
		dst, src = src, dst
	}
	copy(dst, src)
	ours.peer, theirs.peer = matched, matched
	end := max(p.started, q.started) + 1
	p.finished, q.finished = max(p.finished, end), max(q.finished, end)
	p.pending--
	if q.pending--; q.pending == 0 {
		s.ready = append(s.ready, q)
	}
	return nil
}

func (s *simulation) fold(memory []cell, words []int32) error {
	for len(words) > 0 {
		n, dst, srcs := words[0], words[1], words[3:][:words[2]]
		words = words[3+len(srcs):]
		sums := memory[srcs[0]:][:n]
		if len(srcs) > 1 {
			s.sums = append(s.sums[:0], sums...)
			sums = s.sums
		}
		for k, src := range srcs {
			if src != dst && src < dst+n && dst < src+n {
				return errors.New("a fold overlaps its source in part")
			}
			operands := memory[src:][:n]
			if err := readable(operands); err != nil {
				return err
			}
			if k == 0 {
				continue
			}
			for i, c := range operands {
				if c.element != sums[i].element {
					return fmt.Errorf("folds element %d with element %d", sums[i].element, c.element)
				}
				sums[i].expr = s.exprs.intern(sum{sums[i].expr, c.expr, k > 1})
			}
		}
		copy(memory[dst:], sums)
	}
	return nil
}

// checkResult checks Recv, and that the rest of Send is as it was.
func (s *simulation) checkResult(p *process) error {
	send, recv := s.parts(p.Rank)
	isResult := make([]bool, p.base[Temp])
	for part := range recv {
		at, n := s.partAt(p, Recv, part), s.Count
		if varies(s.Kind) {
			n = int(s.cells(p.Recvs[part]))
		}
		for i := range n {
			isResult[at+i] = true
			if err := s.checkCell(p.Rank, part, i, p.memory[at+i]); err != nil {
				return fmt.Errorf("element %d of block %d: %w", i, part, err)
			}
		}
	}
	for i := range send * s.Count {
		if at := p.base[Send] + i; !isResult[at] && p.memory[at] != (cell{input(p.Rank), int32(i)}) {
			return fmt.Errorf("element %d of Send has changed", i)
		}
	}
	return nil
}

func (s *simulation) checkCell(rank, part, i int, got cell) error {
	element, inputs := i, s.Ranks
	if s.Kind.Scatters() {
		element += rank * s.Count
	}
	switch {
	case got.expr == unset:
		return errors.New("never written")
	case int(got.element) != element:
		return fmt.Errorf("made from element %d, not %d", got.element, element)
	case !s.Kind.Reduces():
		if got.expr != input(s.source(part)) {
			return fmt.Errorf("came from rank %d", got.expr-firstInput)
		}
		return nil
	case s.Kind == transport.Scan:
		inputs = rank + 1
	case s.Kind == transport.Exscan:
		inputs = rank
	}
	if err := s.exprs.judge(got.expr, inputs, s.Order); err != nil {
		return err
	}
	if first := &s.processes[0]; s.Kind == transport.Allreduce && got != first.memory[first.base[Recv]+i] {
		return errors.New("not the expression that rank 0 has")
	}
	return nil
}
