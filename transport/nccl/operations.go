package nccl

import (
	"fmt"

	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/nccl"
	"github.com/gorun-hpc/gorun/transport"
)

// A reduction is an op on a type.
type reduction struct {
	typ elem.Type
	op  elem.Op
}

// scalar returns the type that NCCL would reduce in. Complex numbers add part by part.
func (r reduction) scalar() elem.Type {
	switch {
	case r.typ == elem.TypeComplex64 && r.op == elem.Sum:
		return elem.TypeFloat32
	case r.typ == elem.TypeComplex128 && r.op == elem.Sum:
		return elem.TypeFloat64
	default:
		return r.typ
	}
}

// refusalOf returns the task that declines r, or nil if NCCL can do it.
func (t *Transport) refusalOf(r reduction) transport.Task {
	refusal, known := t.refusals[r]
	switch {
	case known:
		return refusal
	case !nccl.HasType(r.scalar()) || !nccl.HasOp(r.op):
		refusal = transport.Ended(decline(fmt.Sprintf("NCCL has no %v of %v", r.op, r.typ)))
	case r.typ.IsFloat() && (r.op == elem.Min || r.op == elem.Max):
		// It uses fmin and fmax.
		refusal = transport.Ended(decline(fmt.Sprintf("NCCL's %v of %v would drop a NaN", r.op, r.typ)))
	}
	t.refusals[r] = refusal
	return refusal
}

func decline(reason string) error { return fmt.Errorf("%w: %s", transport.ErrDeclined, reason) }

var functions = [...]nccl.Function{
	transport.Broadcast: nccl.Broadcast, transport.Reduce: nccl.Reduce, transport.Allreduce: nccl.AllReduce,
	transport.Scatter: nccl.Scatter, transport.Gather: nccl.Gather, transport.Allgather: nccl.AllGather,
	transport.ReduceScatter: nccl.ReduceScatter, transport.Alltoall: nccl.AlltoAll,
}

// operations returns this rank's part of call in NCCL's terms, whose rules for
// working in place are those of transport.Call, Alltoall aside.
func operations(call *transport.Call, version nccl.Version) []nccl.Operation {
	o := nccl.Operation{
		Function: functions[call.Kind], Type: elem.TypeUint8, Op: call.Op, Peer: int(call.Root),
		Send: cuda.Ptr(call.Send.Device()), Recv: cuda.Ptr(call.Recv.Device()),
	}
	if call.Kind.Reduces() {
		o.Type = reduction{call.Type, call.Op}.scalar()
	}
	o.Count = o.Type.Count(call.Bytes())
	switch o.Function {
	case nccl.Broadcast:
		buffer := max(o.Send, o.Recv) // the other is null
		o.Send, o.Recv = buffer, buffer
	case nccl.Scatter, nccl.Gather, nccl.AlltoAll:
		if version < nccl.WithScatter {
			return pairwise(o, call.Group.Rank(), call.Group.Size())
		}
	}
	return []nccl.Operation{o}
}

// pairwise spells a Scatter, Gather or AlltoAll of bytes as sends and receives.
func pairwise(o nccl.Operation, rank, size int) (list []nccl.Operation) {
	flows := func(from, to int) bool {
		return o.Function == nccl.AlltoAll || o.Function == nccl.Scatter && from == o.Peer || o.Function == nccl.Gather && to == o.Peer
	}
	for peer := range size {
		send := nccl.Operation{Function: nccl.Send, Send: o.Send, Count: o.Count, Type: o.Type, Peer: peer}
		recv := nccl.Operation{Function: nccl.Recv, Recv: o.Recv, Count: o.Count, Type: o.Type, Peer: peer}
		if o.Function != nccl.Gather {
			send.Send += cuda.Ptr(peer * o.Count)
		}
		if o.Function != nccl.Scatter {
			recv.Recv += cuda.Ptr(peer * o.Count)
		}
		if peer == rank && send.Send == recv.Recv {
			continue // in place
		}
		if flows(rank, peer) {
			list = append(list, send)
		}
		if flows(peer, rank) {
			list = append(list, recv)
		}
	}
	return list
}
