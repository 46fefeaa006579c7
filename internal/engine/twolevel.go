package engine

import (
	"github.com/gorun-hpc/gorun/internal/schedule"
	"github.com/gorun-hpc/gorun/transport"
)

const (
	// tierBytes is about the most scratch memory that one piece of a two-level collective takes.
	tierBytes = 4 << 20
	// bundledBytes is the longest block of an Alltoall that goes through the leaders. That
	// saves messages but no bytes, and has one rank do its whole machine's copying.
	bundledBytes = 4 << 10
)

// A twoLevel is the transport.Task that runs a collective as smaller ones: within
// each machine, and across machines among their leaders alone.
//
// Where blocks have to be bundled, they lie in scratch memory machine by machine, with
// as many slots for each as the widest has ranks. That takes a piece of each at a time.
type twoLevel struct {
	*hierarchy
	call    *transport.Call
	leaders *team
	leader  int // this machine's, as a slot
	root    int // the root's machine

	width, done int // bytes of each block: in a piece, and planned so far
	temp        *[]byte
	stages      []func() transport.Task // of the current piece; a nil task is over
	task        transport.Task
}

// regroups reports whether a reduction may combine each machine's ranks first.
func (h *hierarchy) regroups(order schedule.Order) bool {
	return order == schedule.Commutative || order == schedule.Associative && h.contiguous
}

// pieceOf returns how much of each block of c a piece takes, or 0 if two levels do not suit it.
func (h *hierarchy) pieceOf(c *transport.Call, order schedule.Order) int {
	slots, size := h.leaders.Size()*h.widest, c.Type.Size()
	share := func(blocks int) int { return max(tierBytes/blocks/size, 1) * size }
	switch kind := c.Kind; {
	case kind.Reduces() && !h.regroups(order), kind == transport.Scan, kind == transport.Exscan:
		return 0
	case kind == transport.Broadcast, kind == transport.Allreduce:
		return c.Bytes()
	case c.Device: // there is no scratch there; staging comes back with host buffers
		return 0
	case kind == transport.Reduce:
		return share(1)
	case slots > 2*len(h.seats), kind.Reduces() && slots > len(h.seats): // empty slots cost bytes, and cannot be reduced
		return 0
	case kind != transport.Alltoall:
		return share(slots)
	case c.Bytes() <= bundledBytes:
		return share(slots * h.widest)
	default:
		return 0
	}
}

func newTwoLevel(g *Group, call *transport.Call, width int) *twoLevel {
	h, root := g.levels, int(call.Root)
	x := &twoLevel{hierarchy: h, call: call, leaders: h.ledBy(root), root: h.seats[root].machine, width: width}
	if x.root == x.leaders.rank {
		x.leader = h.seats[root].slot
	}
	if !g.compared {
		x.task = call.Group.Nest(transport.Call{Signature: call.Signature})
	}
	return x
}

// Poll implements transport.Task.
func (x *twoLevel) Poll() (transport.State, error) {
	if x.task != nil {
		state, err := x.task.Poll()
		if state != transport.Done {
			return state, nil
		}
		if x.task = nil; err != nil {
			return x.end(err)
		}
	}
	if len(x.stages) == 0 {
		if x.done == x.call.Bytes() {
			return x.end(nil)
		}
		lo := x.done
		x.done = min(lo+x.width, x.call.Bytes())
		x.plan(lo, x.done)
	}
	x.task, x.stages = x.stages[0](), x.stages[1:]
	return transport.Moved, nil
}

func (x *twoLevel) end(err error) (transport.State, error) {
	if x.temp != nil {
		temps.Put(x.temp)
	}
	return transport.Done, err
}

// plan lists the stages for bytes [lo, hi) of each block.
func (x *twoLevel) plan(lo, hi int) {
	c, n := x.call, hi-lo
	switch c.Kind {
	case transport.Broadcast:
		b := c.Recv
		if b.Len() == 0 {
			b = c.Send
		}
		x.across(transport.Broadcast, n, b, b)
		x.within(transport.Broadcast, n, b, b)
	case transport.Allreduce:
		x.within(transport.Reduce, n, c.Send, c.Recv)
		x.across(transport.Allreduce, n, c.Recv, c.Recv)
		x.within(transport.Broadcast, n, c.Recv, c.Recv)
	case transport.Reduce:
		var sum transport.Buffer
		if c.Recv.Len() > 0 {
			sum = c.Recv.Sub(lo, hi)
		} else if x.leaders.leads() {
			sum = x.scratch(n)
		}
		x.within(transport.Reduce, n, c.Send.Sub(lo, hi), sum)
		x.across(transport.Reduce, n, sum, sum)
	case transport.Alltoall:
		x.planAlltoall(lo, hi)
	default:
		x.planBundled(lo, hi)
	}
}

func (x *twoLevel) planBundled(lo, hi int) {
	c, n := x.call, hi-lo
	bundle := x.widest * n
	all := x.scratch(x.leaders.Size() * bundle)
	ours := all.Sub(x.leaders.rank*bundle, (x.leaders.rank+1)*bundle)
	filled := ours.Sub(0, x.local.Size()*n)
	if c.Kind.Gathers() {
		x.within(transport.Gather, n, c.Send.Sub(lo, hi), filled)
		x.across(c.Kind, bundle, ours, all)
		if c.Kind == transport.Allgather {
			x.within(transport.Broadcast, all.Len(), all, all)
		}
		x.unbundle(all, lo, hi)
		return
	}
	x.bundle(all, lo, hi)
	if c.Kind == transport.ReduceScatter {
		x.within(transport.Reduce, all.Len(), all, all)
	}
	x.across(c.Kind, bundle, all, ours)
	x.within(transport.Scatter, n, filled, c.Recv.Sub(lo, hi))
}

func (x *twoLevel) planAlltoall(lo, hi int) {
	n, slots, machines := hi-lo, x.widest, x.leaders.Size()
	rowBytes, table := machines*slots*n, 0
	if x.leaders.leads() {
		table = slots * rowBytes
	}
	scratch := x.scratch(rowBytes + 2*table)
	row, a, b := scratch.Sub(0, rowBytes), scratch.Sub(rowBytes, rowBytes+table), scratch.Sub(rowBytes+table, scratch.Len())
	rows := min(x.local.Size()*rowBytes, table)

	x.bundle(row, lo, hi)
	x.within(transport.Gather, rowBytes, row, a.Sub(0, rows)) // by sender, machine and receiver
	x.do(func() { transpose(b.Host(), a.Host(), slots, slots*n) })
	x.across(transport.Alltoall, slots*slots*n, b, a) // by machine, sender and receiver
	x.do(func() { transpose(b.Host(), a.Host(), machines*slots, n) })
	x.within(transport.Scatter, rowBytes, b.Sub(0, rows), row)
	x.unbundle(row, lo, hi)
}

// transpose takes src for a matrix with the given rows, whose elements are size bytes.
func transpose(dst, src []byte, rows, size int) {
	columns := len(src) / rows / size
	for i := range rows * columns {
		copy(dst[(i%columns*rows+i/columns)*size:][:size], src[i*size:])
	}
}

func (x *twoLevel) scratch(size int) transport.Buffer {
	if x.temp == nil { // the first piece is the longest
		x.temp = getTemp(size)
	}
	return transport.HostBuffer((*x.temp)[:size])
}

// bundle copies bytes [lo, hi) of each block of Send, if this rank has one, to its slot.
func (x *twoLevel) bundle(all transport.Buffer, lo, hi int) {
	x.eachSlot(all, x.call.Send, lo, hi, func(slot, piece []byte) { copy(slot, piece) })
}

// unbundle is the reverse, into Recv.
func (x *twoLevel) unbundle(all transport.Buffer, lo, hi int) {
	x.eachSlot(all, x.call.Recv, lo, hi, func(slot, piece []byte) { copy(piece, slot) })
}

func (x *twoLevel) eachSlot(all, blocks transport.Buffer, lo, hi int, f func(slot, piece []byte)) {
	if blocks.Len() == 0 {
		return
	}
	x.do(func() {
		for rank, s := range x.seats {
			f(all.Host()[(s.machine*x.widest+s.slot)*(hi-lo):][:hi-lo], blocks.Host()[rank*x.call.Bytes():][lo:hi])
		}
	})
}

func (x *twoLevel) do(f func()) {
	x.stages = append(x.stages, func() transport.Task { f(); return nil })
}

func (x *twoLevel) within(kind transport.Kind, bytes int, send, recv transport.Buffer) {
	x.nest(&x.local, x.leader, kind, bytes, send, recv)
}

func (x *twoLevel) across(kind transport.Kind, bytes int, send, recv transport.Buffer) {
	if x.leaders.leads() {
		x.nest(x.leaders, x.root, kind, bytes, send, recv)
	}
}

func (x *twoLevel) nest(t *team, root int, kind transport.Kind, bytes int, send, recv transport.Buffer) {
	c := transport.Call{Shape: x.call.Shape, Signature: x.call.Signature, Send: send, Recv: recv}
	if c.Kind = kind; !kind.Reduces() {
		c.Type, c.Op = transport.Uint8, transport.NoOp
	}
	c.Count = c.Type.Count(bytes)
	x.stages = append(x.stages, func() transport.Task { return t.Nest(rootedAt(c, root, t.rank)) })
}

// rootedAt returns c with its root, and without the buffers that rank has no use for.
func rootedAt(c transport.Call, root, rank int) transport.Call {
	c.Root = 0
	if !c.Kind.Rooted() {
		return c
	}
	c.Root = int32(root)
	switch fromRoot := c.Kind == transport.Broadcast || c.Kind == transport.Scatter; {
	case rank != root && fromRoot:
		c.Send = transport.Buffer{}
	case rank != root, c.Kind == transport.Broadcast:
		c.Recv = transport.Buffer{}
	}
	return c
}
