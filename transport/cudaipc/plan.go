package cudaipc

import (
	"slices"

	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/transport"
)

// A plan is what every rank works out from the same addresses: who does what.
type plan struct {
	call       *transport.Call
	send, recv []address // by rank
	drivers    []int     // the lowest rank on each GPU
}

func newPlan(call *transport.Call, ballots []byte) plan {
	ranks := call.Group.Size()
	p := plan{call: call, send: make([]address, ranks), recv: make([]address, ranks)}
	for rank := range ranks {
		ballot := ballots[rank*2*addressBytes:]
		p.send[rank], p.recv[rank] = decodeAddress(rank, ballot), decodeAddress(rank, ballot[addressBytes:])
		if !slices.ContainsFunc(p.drivers, func(driver int) bool { return p.shareGPU(driver, rank) }) {
			p.drivers = append(p.drivers, rank)
		}
	}
	return p
}

func (p *plan) shareGPU(a, b int) bool { return p.send[a].device == p.send[b].device }

// job returns the share of t, which is a driver, with its lease requested.
func (p *plan) job(t *Transport) *job {
	if p.call.Kind.Reduces() {
		return p.reduction(t)
	}
	return p.copies(t)
}

// copies fills the outputs that are on t's GPU.
func (p *plan) copies(t *Transport) *job {
	var pairs []address
	size, root := p.call.Bytes(), p.call.Root
	for rank, out := range p.recv {
		if out.base == 0 || !p.shareGPU(rank, t.rank) {
			continue
		}
		switch p.call.Kind {
		case transport.Broadcast:
			pairs = append(pairs, out, p.send[root])
		case transport.Scatter:
			pairs = append(pairs, out, p.send[root].plus(rank*size))
		default:
			for from, in := range p.send {
				pairs = append(pairs, out.plus(from*size), in)
			}
		}
	}
	j := &job{queue: t.copyPairs(size)}
	j.request(t, pairs)
	return j
}

// sliceUnit, in elements, keeps the drivers' slices as aligned as their buffers.
const sliceUnit = 128

// reduction folds t's slice of all inputs into all outputs, in one launch.
func (p *plan) reduction(t *Transport) *job {
	call, drivers := p.call, len(p.drivers)
	width := (call.Count + drivers*sliceUnit - 1) / (drivers * sliceUnit) * sliceUnit
	first := min(slices.Index(p.drivers, t.rank)*width, call.Count)
	count := min(width, call.Count-first)

	var addresses []address
	for _, a := range slices.Concat(p.send, p.recv) {
		if a.base != 0 && count > 0 {
			addresses = append(addresses, a.plus(first*call.Type.Size()))
		}
	}
	inputs := len(p.send)
	j := &job{queue: func(pointers []cuda.Ptr) error {
		set, err := t.kernels()
		if err != nil || count == 0 {
			return err
		}
		return set.Reduce(t.stream, call.Type, call.Op, pointers[inputs:], pointers[:inputs], count)
	}}
	if !t.reduces {
		// Compiling them takes most of a second when the driver has no cached copy.
		t.reduces = true
		j.alongside(t, func() { _, _ = t.kernels() })
	}
	j.request(t, addresses)
	return j
}
