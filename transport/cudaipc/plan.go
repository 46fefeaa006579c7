package cudaipc

import (
	"slices"

	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/transport"
)

// A plan is what every member works out from the same addresses: who does what.
// It numbers ranks as the group does. Only an address's owner is a rank of the job.
type plan struct {
	transport  *Transport
	shape      transport.Shape
	rank       int
	send, recv []address // by member
	drivers    []int     // the lowest member on each GPU
}

func (t *Transport) newPlan(call *transport.Call, ballots []byte) plan {
	g := call.Group
	p := plan{transport: t, shape: call.Shape, rank: g.Rank(), send: make([]address, g.Size()), recv: make([]address, g.Size())}
	for rank := range p.send {
		ballot, owner := ballots[rank*2*addressBytes:], g.Peer(rank)
		p.send[rank], p.recv[rank] = decodeAddress(owner, ballot), decodeAddress(owner, ballot[addressBytes:])
		if !slices.ContainsFunc(p.drivers, func(driver int) bool { return p.shareGPU(driver, rank) }) {
			p.drivers = append(p.drivers, rank)
		}
	}
	return p
}

func (p *plan) shareGPU(a, b int) bool { return p.transport.shareGPU(&p.send[a], &p.send[b]) }

func (p *plan) drives() bool { return slices.Contains(p.drivers, p.rank) }

// swapsInPlace reports whether copies would overwrite blocks that are yet to be read.
func (p *plan) swapsInPlace() bool {
	if p.shape.Kind != transport.Alltoall || len(p.send) == 1 {
		return false
	}
	for rank, in := range p.send {
		if out := p.recv[rank]; in.id == out.id && in.offset == out.offset {
			return true
		}
	}
	return false
}

// job returns this rank's share as a driver, with its lease requested.
func (p *plan) job() *job {
	switch p.shape.Kind {
	case transport.Reduce, transport.Allreduce, transport.Scan, transport.Exscan:
		return p.slice()
	case transport.ReduceScatter:
		return p.blocks()
	default:
		return p.copies()
	}
}

// served lists the members that have an output on this rank's GPU.
func (p *plan) served() (ranks []int) {
	for rank := range p.recv {
		if p.recv[rank].base != 0 && p.shareGPU(rank, p.rank) {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}

// copies fills the outputs that are on this rank's GPU.
func (p *plan) copies() *job {
	var pairs []address
	size := p.shape.Bytes()
	for _, rank := range p.served() {
		out, skip := p.recv[rank], 0
		if p.shape.Kind.Scatters() {
			skip = rank * size
		}
		if !p.shape.Kind.Gathers() {
			pairs = append(pairs, out, p.send[p.shape.Root].plus(skip))
			continue
		}
		for from, in := range p.send {
			pairs = append(pairs, out.plus(from*size), in.plus(skip))
		}
	}
	j := &job{queue: p.transport.copyPairs(size)}
	j.request(p.transport, pairs)
	return j
}

// sliceUnit, in elements, keeps the drivers' slices as aligned as their buffers.
const sliceUnit = 128

// slice folds this rank's slice of all inputs into all outputs: in one launch, unless it scans.
func (p *plan) slice() *job {
	total, drivers := p.shape.Count, len(p.drivers)
	width := (total + drivers*sliceUnit - 1) / (drivers * sliceUnit) * sliceUnit
	first := min(slices.Index(p.drivers, p.rank)*width, total)
	count := min(width, total-first)

	var addresses []address
	for _, a := range slices.Concat(p.send, p.recv) {
		if a.base != 0 && count > 0 {
			addresses = append(addresses, a.plus(first*p.shape.Type.Size()))
		}
	}
	return p.folds(addresses, len(addresses), count)
}

// blocks folds a block of all inputs into each output that is on this rank's GPU.
func (p *plan) blocks() *job {
	var addresses []address
	for _, rank := range p.served() {
		for _, in := range p.send {
			addresses = append(addresses, in.plus(rank*p.shape.Bytes()))
		}
		addresses = append(addresses, p.recv[rank])
	}
	return p.folds(addresses, len(p.send)+1, p.shape.Count)
}

// folds returns a job with a reduction for each run of stride addresses: an input
// of every member, and then the outputs.
func (p *plan) folds(addresses []address, stride, count int) *job {
	t, shape, inputs := p.transport, p.shape, len(p.send)
	j := &job{queue: func(pointers []cuda.Ptr) error {
		set, err := t.kernels()
		for ; len(pointers) > 0 && err == nil; pointers = pointers[stride:] {
			dsts, srcs := pointers[inputs:stride], pointers[:inputs]
			if shape.Kind == transport.Scan || shape.Kind == transport.Exscan {
				// An Exscan lacks the first output, and has no use for the last input.
				err = set.Scan(t.stream, shape.Type, shape.Op, dsts, srcs[:len(dsts)], count)
			} else {
				err = set.Reduce(t.stream, shape.Type, shape.Op, dsts, srcs, count)
			}
		}
		return err
	}}
	if !t.prepared(shape.Type, shape.Op) {
		// Compiling takes most of a second when the driver has no cached copy. The
		// launch meets any error again.
		j.alongside(t, func() { _ = t.device.Synchronize(func() error { return t.prepare(shape.Type, shape.Op) }) })
	}
	j.request(t, addresses)
	return j
}

func (t *Transport) prepared(typ transport.Type, op transport.Op) bool {
	if !t.loaded.Load() {
		return false
	}
	set, err := t.kernels()
	return err != nil || set.Prepared(typ, op)
}

func (t *Transport) prepare(typ transport.Type, op transport.Op) error {
	set, err := t.kernels()
	if err != nil {
		return err
	}
	return set.Prepare(typ, op)
}
