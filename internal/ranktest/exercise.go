package ranktest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/reduce"
	"github.com/gorun-hpc/gorun/transport"
)

// Ring has every rank send count elements from one memory to its right-hand
// neighbour's other, and checks what arrives.
func Ring(ctx context.Context, c *collective.Comm, from, to Memory, t elem.Type, count int) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("ring of %d %v from %s to %s: %w", count, t, from, to, err)
		}
	}()
	left, right := (c.Rank()+c.Size()-1)%c.Size(), (c.Rank()+1)%c.Size()
	mine, poison := Pattern(t, count, c.Rank()+count), Pattern(t, count+3, -1)
	send, err := NewRegion(c, from, t, mine, false)
	if err != nil {
		return err
	}
	recv, err := NewRegion(c, to, t, poison, false)
	if err != nil {
		return err
	}
	sending := c.Isend(send.Buffer, right, 7)
	status, err := c.Recv(ctx, recv.Buffer, left, 7)
	if err := errors.Join(err, collective.Waitall(ctx, sending)); err != nil {
		return err
	}
	if want := (collective.Status{Source: left, Tag: 7, Count: count, Bytes: len(mine)}); status != want {
		return fmt.Errorf("status %+v, want %+v", status, want)
	}
	copy(poison, Pattern(t, count, left+count))
	return errors.Join(recv.Check(poison), send.Check(mine), send.Free(), recv.Free())
}

// Kinds lists the collectives that carry data.
var Kinds = []transport.Kind{
	transport.Broadcast, transport.Reduce, transport.Allreduce, transport.Scatter, transport.Gather,
	transport.Allgather, transport.ReduceScatter, transport.Alltoall, transport.Scan, transport.Exscan,
}

var ops = map[elem.Op]collective.Op{
	elem.Sum: collective.Sum, elem.Prod: collective.Prod, elem.Min: collective.Min, elem.Max: collective.Max,
	elem.And: collective.And, elem.Or: collective.Or, elem.Xor: collective.Xor,
	elem.Avg: collective.Avg, elem.MinLoc: collective.MinLoc, elem.MaxLoc: collective.MaxLoc,
}

// Collective is one call, which Check compares with a serial model.
type Collective struct {
	Kind             transport.Kind
	Type             elem.Type
	Op               elem.Op
	Count, Root      int
	Memory           Memory
	InPlace, Aligned bool
	Nonblocking      bool
	// Each rank may have its own.
	SendGaps, RecvGaps Gaps
}

// Check makes the call on c, and returns an error unless the right bits, and no
// others, have changed.
func (call Collective) Check(ctx context.Context, c *collective.Comm) error {
	if err := call.check(ctx, c); err != nil {
		return fmt.Errorf("%+v on %d ranks: %w", call, c.Size(), err)
	}
	return nil
}

func (call Collective) check(ctx context.Context, c *collective.Comm) error {
	input, want := call.model(c.Rank(), c.Size())
	before := Pattern(call.Type, call.Type.Count(len(want)), -1)
	inPlace := call.InPlace && len(input) > 0 && len(want) > 0
	own := func(b collective.Buffer) collective.Buffer {
		return b.Sub(c.Rank()*call.Count, (c.Rank()+1)*call.Count)
	}
	// In place, the buffer is the longer of the two.
	scatters, gathers := len(input) > len(want), len(input) < len(want)
	after := input
	switch {
	case !inPlace:
	case scatters:
		after = slices.Clone(input)
		copy(after[c.Rank()*len(want):], want)
	case gathers:
		copy(before[c.Rank()*len(input):], input)
	default:
		copy(before, input)
	}
	in, err := NewStridedRegion(c, call.Memory, call.Type, input, call.Aligned, call.SendGaps)
	if err != nil {
		return err
	}
	out, err := NewStridedRegion(c, call.Memory, call.Type, before, call.Aligned, call.RecvGaps)
	if err != nil {
		return err
	}
	send, recv := in.Buffer, out.Buffer
	switch {
	case !inPlace:
	case scatters:
		recv, want = own(send), before
	case gathers:
		send = own(recv)
	default:
		send = recv
	}
	if err := call.Run(ctx, c, send, recv); err != nil {
		return err
	}
	return errors.Join(out.Check(want), in.Check(after), in.Free(), out.Free())
}

// Run makes the call on the given buffers.
func (call Collective) Run(ctx context.Context, c *collective.Comm, send, recv collective.Buffer) error {
	if call.Kind == transport.Broadcast && c.Rank() == call.Root {
		recv = send
	}
	if call.Nonblocking {
		return collective.Waitall(ctx, call.start(c, send, recv))
	}
	switch call.Kind {
	case transport.Broadcast:
		return c.Broadcast(ctx, recv, call.Root)
	case transport.Reduce:
		return c.Reduce(ctx, send, recv, ops[call.Op], call.Root)
	case transport.Allreduce:
		return c.Allreduce(ctx, send, recv, ops[call.Op])
	case transport.Scatter:
		return c.Scatter(ctx, send, recv, call.Root)
	case transport.Gather:
		return c.Gather(ctx, send, recv, call.Root)
	case transport.Allgather:
		return c.Allgather(ctx, send, recv)
	case transport.ReduceScatter:
		return c.ReduceScatter(ctx, send, recv, ops[call.Op])
	case transport.Alltoall:
		return c.Alltoall(ctx, send, recv)
	case transport.Scan:
		return c.Scan(ctx, send, recv, ops[call.Op])
	case transport.Exscan:
		return c.Exscan(ctx, send, recv, ops[call.Op])
	default:
		return c.Barrier(ctx)
	}
}

func (call Collective) start(c *collective.Comm, send, recv collective.Buffer) *collective.Request {
	switch call.Kind {
	case transport.Broadcast:
		return c.Ibroadcast(recv, call.Root)
	case transport.Reduce:
		return c.Ireduce(send, recv, ops[call.Op], call.Root)
	case transport.Allreduce:
		return c.Iallreduce(send, recv, ops[call.Op])
	case transport.Scatter:
		return c.Iscatter(send, recv, call.Root)
	case transport.Gather:
		return c.Igather(send, recv, call.Root)
	case transport.Allgather:
		return c.Iallgather(send, recv)
	case transport.ReduceScatter:
		return c.IreduceScatter(send, recv, ops[call.Op])
	case transport.Alltoall:
		return c.Ialltoall(send, recv)
	case transport.Scan:
		return c.Iscan(send, recv, ops[call.Op])
	case transport.Exscan:
		return c.Iexscan(send, recv, ops[call.Op])
	default:
		return c.Ibarrier()
	}
}

// model returns what rank puts in and what it should get out.
func (call Collective) model(rank, size int) (input, output []byte) {
	kind, isRoot := call.Kind, rank == call.Root
	// block returns what one rank has for another.
	block := func(from, to int) []byte {
		if !kind.Scatters() {
			to = 0
		}
		return Pattern(call.Type, call.Count, from+size*to+call.Count+int(kind))
	}
	oneSender := kind == transport.Broadcast || kind == transport.Scatter
	if !oneSender || isRoot {
		input = block(rank, 0)
		for to := 1; kind.Scatters() && to < size; to++ {
			input = append(input, block(rank, to)...)
		}
	}
	switch {
	case kind == transport.Broadcast && isRoot, kind.Rooted() && !oneSender && !isRoot, kind == transport.Exscan && rank == 0:
		return input, nil
	case oneSender:
		return input, block(call.Root, rank)
	}
	blocks := make([][]byte, size)
	switch kind {
	case transport.Scan:
		blocks = blocks[:rank+1]
	case transport.Exscan:
		blocks = blocks[:rank]
	}
	for from := range blocks {
		blocks[from] = block(from, rank)
	}
	if !kind.Reduces() {
		return input, slices.Concat(blocks...)
	}
	output = make([]byte, len(blocks[0]))
	reduce.Fold(output, blocks, call.Type, call.Op)
	return input, output
}

// Sweep checks every collective at each of counts, in float32, going round the
// roots, the alignments, and the in-place and nonblocking forms.
func Sweep(ctx context.Context, c *collective.Comm, memory Memory, counts ...int) error {
	turn := 0
	for _, count := range counts {
		for _, kind := range Kinds {
			for _, inPlace := range []bool{false, true} {
				turn++
				call := Collective{
					Kind: kind, Type: elem.TypeFloat32, Op: elem.Sum, Count: count, Root: turn / 3 % c.Size(),
					Memory: memory, InPlace: inPlace, Aligned: turn%3 == 0, Nonblocking: turn%5 < 2,
				}
				if err := call.Check(ctx, c); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// Expect returns an error unless err matches target and mentions each of words.
func Expect(err, target error, words ...string) error {
	if !errors.Is(err, target) {
		return fmt.Errorf("got the error %q, want one that matches %q", fmt.Sprint(err), target.Error())
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			return fmt.Errorf("the error %q does not mention %q", err.Error(), word)
		}
	}
	return nil
}
