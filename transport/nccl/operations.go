package nccl

import (
	"fmt"

	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/nccl"
	"github.com/gorun-hpc/gorun/transport"
)

// A reduction is an op on a type, over some number of ranks.
type reduction struct {
	typ   elem.Type
	op    elem.Op
	ranks int
}

// reductionOf returns what NCCL would do for call. Before 2.29.7, its Avg over one rank
// may miss the last elements, so that is a Sum.
func reductionOf(call *transport.Call) reduction {
	r := reduction{call.Type, call.Op, call.Group.Size()}
	if r.op == elem.Avg && r.ranks == 1 {
		r.op = elem.Sum
	}
	return r
}

// scalar returns the type that NCCL would reduce in. Complex numbers add part by part.
func (r reduction) scalar() elem.Type {
	if r.op == elem.Sum || r.op == elem.Avg {
		return r.typ.Component()
	}
	return r.typ
}

var noScans = transport.Ended(decline("NCCL has no Scan or Exscan"))

// refusalOf returns the task that declines call's reduction, or nil if NCCL can do it.
func (t *Transport) refusalOf(call *transport.Call) transport.Task {
	if call.Kind == transport.Scan || call.Kind == transport.Exscan {
		return noScans
	}
	r := reductionOf(call)
	refusal, known := t.refusals[r]
	if !known {
		if reason := r.flaw(t.options.Reproducible); reason != "" {
			refusal = transport.Ended(decline(reason))
		}
		t.refusals[r] = refusal
	}
	return refusal
}

// flaw returns the reason to keep r from NCCL, if there is one.
//
// Its Avg multiplies each input by 1/ranks, rounded to the element's type, and then adds.
// That does only where the products neither vanish nor all err the same way by much.
func (r reduction) flaw(reproducible bool) string {
	switch {
	case !nccl.HasType(r.scalar()) || !nccl.HasOp(r.op):
		return fmt.Sprintf("NCCL has no %v of %v", r.op, r.typ)
	case r.typ.IsFloat() && (r.op == elem.Min || r.op == elem.Max): // it uses fmin and fmax
		return fmt.Sprintf("NCCL's %v of %v would drop a NaN", r.op, r.typ)
	case r.op == elem.Avg && r.typ == elem.TypeFloat16:
		return "NCCL's Avg of float16 scales before it adds, and would lose small values"
	case r.op == elem.Avg && r.typ == elem.TypeBFloat16 && r.ranks&(r.ranks-1) != 0:
		return fmt.Sprintf("NCCL's Avg of bfloat16 would round 1/%d to 8 bits, and so bias every element", r.ranks)
	case reproducible && r.scalar().IsFloat():
		return fmt.Sprintf("--reproducible is set, and NCCL's %v of %v does not go in rank order", r.op, r.typ)
	default:
		return ""
	}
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
		Function: functions[call.Kind], Type: elem.TypeUint8, Peer: int(call.Root),
		Send: cuda.Ptr(call.Send.Device()), Recv: cuda.Ptr(call.Recv.Device()),
	}
	if call.Kind.Reduces() {
		r := reductionOf(call)
		o.Type, o.Op = r.scalar(), r.op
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
