package engine

import (
	"cmp"
	"slices"

	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/schedule"
	"github.com/gorun-hpc/gorun/transport"
)

// foldBytes is about the most that an execution writes in one poll.
const foldBytes = 256 << 10

// An execution is the transport.Task that carries out a schedule.
type execution struct {
	scheduler  *scheduler
	group      *Group
	ranks      []int // in the group, of those that take part; nil if all do
	problem    schedule.Problem
	reduction  reduction
	comparison run // comes first, if it has a group

	spaces [2][]transport.Buffer // the parts of Send and of Recv
	temp   *[]byte
	used   int // if not 0, the one element of the problem counts only this far; other ranks' may differ

	schedule schedule.Schedule
	segment  int             // the next to build
	steps    []schedule.Step // not yet started
	folds    []schedule.Fold // that follow the pending messages
	folded   int             // bytes of the first of those
	pending  []*Request
	srcs     [][]byte
	err      error
}

func (s *scheduler) newExecution(g transport.Group, kind transport.Kind, root int) *execution {
	x := s.spares.get()
	x.scheduler = s
	x.group, x.ranks = groupOf(g)
	x.problem = schedule.Problem{Kind: kind, Rank: g.Rank(), Ranks: g.Size(), Root: root, Width: 1}
	return x
}

// onBlocks gives x the buffers of a transport.Call, which overlap only in place.
func (x *execution) onBlocks(send, recv transport.Buffer) {
	x.spaces[schedule.Send] = append(x.spaces[schedule.Send], send)
	x.spaces[schedule.Recv] = append(x.spaces[schedule.Recv], recv)
	from, to := elem.AddressOf(send.Host()), elem.AddressOf(recv.Host())
	x.problem.InPlace = max(from, to) < min(from+elem.Address(send.Len()), to+elem.Address(recv.Len()))
}

// Poll implements transport.Task.
func (x *execution) Poll() (transport.State, error) {
	if x.comparison.group != nil {
		state, err := x.comparison.Poll()
		if state != transport.Done {
			return state, nil
		}
		if x.comparison = (run{}); err != nil {
			return x.end(err)
		}
	}
	state := transport.Waiting
	for budget := foldBytes; x.settled(); state = transport.Moved {
		switch err := cmp.Or(x.err, x.group.err); {
		case len(x.folds) == 0 && len(x.steps) == 0 && x.segment == x.problem.Segments():
			return x.end(x.err)
		case err != nil:
			return x.end(err)
		case budget <= 0:
			return transport.Moved, nil
		case len(x.folds) > 0:
			budget -= x.fold()
		case len(x.steps) > 0:
			x.startStep()
			budget -= foldBytes / 16
		default:
			x.build()
		}
	}
	return state, nil
}

// settled reports whether no message is pending. After a failure the others
// might never end, so it gives the group up, which withdraws them.
func (x *execution) settled() bool {
	x.pending = slices.DeleteFunc(x.pending, func(r *Request) bool {
		if !r.done {
			return false
		}
		x.err = cmp.Or(x.err, r.err)
		x.group.engine.recycle(r)
		return true
	})
	if x.err != nil && x.group.err == nil {
		x.group.revoke(x.err)
		return x.settled()
	}
	return len(x.pending) == 0
}

func (x *execution) build() {
	x.schedule.Build(&x.problem, x.segment)
	x.steps = x.schedule.Steps
	x.segment++
	if x.temp == nil || len(*x.temp) < x.schedule.Temp {
		x.temp = getTemp(x.schedule.Temp)
	}
}

// buffer returns what counts of s.
func (x *execution) buffer(s schedule.Span) transport.Buffer {
	if x.used > 0 {
		s.Hi = s.Lo + x.used
	}
	return x.room(s)
}

func (x *execution) room(s schedule.Span) transport.Buffer {
	if s.Space == schedule.Temp {
		return transport.HostBuffer((*x.temp)[s.Lo:s.Hi])
	}
	return x.spaces[s.Space][s.Part].Sub(s.Lo, s.Hi)
}

func (x *execution) startStep() {
	step := &x.steps[0]
	x.steps, x.folds = x.steps[1:], step.Folds
	for _, m := range step.Recvs {
		x.recv(x.room(m.Span), x.inGroup(m.Peer))
	}
	for _, m := range step.Sends {
		x.send(x.buffer(m.Span), x.inGroup(m.Peer))
	}
}

func (x *execution) inGroup(rank int) int {
	if x.ranks == nil {
		return rank
	}
	return x.ranks[rank]
}

func (x *execution) recv(b transport.Buffer, source int) {
	x.pending = append(x.pending, x.group.recvPrivately(&Buffer{Buffer: b, Type: elem.TypeUint8}, fence{}, source))
}

func (x *execution) send(b transport.Buffer, dest int) {
	if r := x.group.sendPrivately(&Buffer{Buffer: b, Type: elem.TypeUint8}, fence{}, dest); r != nil {
		x.pending = append(x.pending, r)
	}
}

// fold does the next piece of the first fold, and returns its size.
func (x *execution) fold() int {
	f, width := &x.folds[0], x.problem.Width
	dst, src := x.buffer(f.Dst), x.buffer(f.Srcs[0])
	if len(f.Srcs) == 1 && (dst.Host() == nil || src.Host() == nil) {
		// A v form's part on the GPU, or with gaps: the protocols know how to copy those.
		x.recv(dst, x.group.rank)
		x.send(src, x.group.rank)
		x.folds = x.folds[1:]
		return foldBytes
	}
	lo, hi := x.folded, min(x.folded+max(foldBytes/width, 1)*width, dst.Len())
	x.srcs = x.srcs[:0]
	for _, span := range f.Srcs {
		x.srcs = append(x.srcs, x.buffer(span).Host()[lo:hi])
	}
	x.err = x.reduction.fold(dst.Host()[lo:hi], x.srcs)
	if x.folded = hi; hi == dst.Len() {
		x.folds, x.folded = x.folds[1:], 0
	}
	return hi - lo
}

// end lets go of the program's buffers, and keeps x's own memory for the next.
func (x *execution) end(err error) (transport.State, error) {
	if x.temp != nil {
		temps.Put(x.temp)
	}
	clear(x.spaces[schedule.Send])
	clear(x.spaces[schedule.Recv])
	clear(x.srcs[:cap(x.srcs)])
	x.scheduler.spares.put(x)
	*x = execution{
		spaces:   [2][]transport.Buffer{x.spaces[0][:0], x.spaces[1][:0]},
		schedule: x.schedule, pending: x.pending, srcs: x.srcs,
	}
	return transport.Done, err
}
