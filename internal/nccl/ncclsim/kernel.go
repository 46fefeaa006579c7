package ncclsim

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/cuda/cudasim"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/nccl"
	"github.com/gorun-hpc/gorun/internal/reduce"
)

// A pattern is what an operation asks of one rank.
type pattern struct {
	to, from          []int // the ranks that it sends a block to, and gets one from
	scatters, gathers bool  // Send, or Recv, has a block for each rank
	reduces           bool
}

func (e *end) pattern(o nccl.Operation) pattern {
	all, peer := make([]int, e.size), []int{o.Peer}
	for rank := range all {
		all[rank] = rank
	}
	var allAtRoot []int
	if e.rank == o.Peer {
		allAtRoot = all
	}
	return map[nccl.Function]pattern{
		nccl.Broadcast:     {to: allAtRoot, from: peer},
		nccl.Reduce:        {to: peer, from: allAtRoot, reduces: true},
		nccl.AllReduce:     {to: all, from: all, reduces: true},
		nccl.Scatter:       {to: allAtRoot, from: peer, scatters: true},
		nccl.Gather:        {to: peer, from: allAtRoot, gathers: true},
		nccl.AllGather:     {to: all, from: all, gathers: true},
		nccl.ReduceScatter: {to: all, from: all, scatters: true, reduces: true},
		nccl.AlltoAll:      {to: all, from: all, scatters: true, gathers: true},
		nccl.Send:          {to: peer},
		nccl.Recv:          {from: peer},
	}[o.Function]
}

// check applies the rules in nccl.h.
func (e *end) check(o nccl.Operation, version nccl.Version) error {
	p := e.pattern(o)
	switch {
	case !nccl.HasType(o.Type), p.reduces && !nccl.HasOp(o.Op):
		return errors.New("there is no such type or op")
	case o.Peer < 0 || o.Peer >= e.size:
		return errors.New("there is no such rank")
	case version < nccl.WithScatter && slices.Contains([]nccl.Function{nccl.Scatter, nccl.Gather, nccl.AlltoAll}, o.Function):
		return fmt.Errorf("NCCL %v has no such function", version)
	case len(p.to) == 0 || len(p.from) == 0:
		return nil
	}
	bytes := o.Count * o.Type.Size()
	send, recv := block(o.Send, bytes, e.rank, p.scatters), block(o.Recv, bytes, e.rank, p.gathers)
	sendEnd, recvEnd := block(o.Send, bytes, e.size-1, p.scatters), block(o.Recv, bytes, e.size-1, p.gathers)
	overlap := o.Send < recvEnd+cuda.Ptr(bytes) && o.Recv < sendEnd+cuda.Ptr(bytes)
	if overlap && (send != recv || o.Function == nccl.AlltoAll) {
		return errors.New("the buffers overlap")
	}
	return nil
}

// block returns the start of rank's block, in a buffer that has one for each rank or only one.
func block(buffer cuda.Ptr, bytes, rank int, each bool) cuda.Ptr {
	if each {
		return buffer + cuda.Ptr(rank*bytes)
	}
	return buffer
}

// A kernel does a group of operations: all its sends, then all its receives.
type kernel struct {
	*Network
	end        *end
	operations []nccl.Operation
}

func (k kernel) run(l *cudasim.Launch) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.end.err = k.fault(Running, k.end.rank); k.end.err != nil {
		k.await(func() bool { return false })
		return nil
	}
	for _, o := range k.operations {
		if err := k.send(l, o); err != nil {
			return err
		}
	}
	for _, o := range k.operations {
		if err := k.receive(l, o); err != nil {
			return err
		}
	}
	return nil
}

// await reports false if the kernel is aborted first.
func (k kernel) await(condition func() bool) bool {
	for !k.end.aborted && !condition() {
		k.changed.Wait()
	}
	return !k.end.aborted
}

func (k kernel) send(l *cudasim.Launch, o nccl.Operation) error {
	p, bytes, mail := k.end.pattern(o), o.Count*o.Type.Size(), k.end.clique.mail
	for _, to := range p.to {
		memory, err := l.Memory(block(o.Send, bytes, to, p.scatters), bytes)
		if err != nil {
			return err
		}
		r := route{k.end.rank, to}
		mail[r] = append(mail[r], slices.Clone(memory))
	}
	k.changed.Broadcast()
	return nil
}

func (k kernel) receive(l *cudasim.Launch, o nccl.Operation) error {
	p, bytes, mail := k.end.pattern(o), o.Count*o.Type.Size(), k.end.clique.mail
	var blocks [][]byte
	for _, from := range p.from {
		memory, err := l.Memory(block(o.Recv, bytes, from, p.gathers), bytes)
		if err != nil {
			return err
		}
		r := route{from, k.end.rank}
		if !k.await(func() bool { return len(mail[r]) > 0 }) {
			clear(memory) // an aborted kernel writes whatever it has
			return nil
		}
		arrived := mail[r][0]
		if mail[r] = mail[r][1:]; len(arrived) != bytes {
			return fmt.Errorf("rank %d sent %d bytes, and rank %d expects %d", from, len(arrived), k.end.rank, bytes)
		}
		if blocks = append(blocks, arrived); !p.reduces {
			copy(memory, arrived)
		} else if len(blocks) == len(p.from) {
			fold(memory, blocks, o.Type, o.Op)
		}
	}
	return nil
}

// fold averages as NCCL does: it scales each block by a rounded reciprocal, and then adds.
func fold(dst []byte, blocks [][]byte, t elem.Type, op elem.Op) {
	if op == elem.Avg {
		share := 1 / float64(len(blocks))
		scale := slices.Repeat(map[elem.Type][]byte{
			elem.TypeFloat16:  elem.Bytes([]elem.Float16{elem.NewFloat16(float32(share))}),
			elem.TypeBFloat16: elem.Bytes([]elem.BFloat16{elem.NewBFloat16(float32(share))}),
			elem.TypeFloat32:  elem.Bytes([]float32{float32(share)}),
			elem.TypeFloat64:  elem.Bytes([]float64{share}),
		}[t], t.Count(len(dst)))
		for _, block := range blocks {
			reduce.Fold(block, [][]byte{block, scale}, t, elem.Prod)
		}
		op = elem.Sum
	}
	reduce.Fold(dst, blocks, t, op)
}
