package main

import (
	"context"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/examples/internal/nas"
)

// A slab is one rank's share of the grid, cut in two ways. In both, x varies fastest
// and z slowest. All ranks call its methods together.
type slab struct {
	grid
	comm *collective.Comm

	field    []complex128 // every x and y, for z in [z0, z1)
	z0, z1   int
	spectrum []complex128 // every x and z, for y in [y0, y1)
	y0, y1   int

	// Rank i's part of field is the cells whose y it has in its spectrum, and its
	// part of spectrum those whose z it has in its field. The first kind is
	// scattered over the planes, so it travels by way of packed.
	packed                     []complex128
	packedParts, spectrumParts []collective.Buffer
}

func newSlab(c *collective.Comm, g grid) *slab {
	s := &slab{grid: g, comm: c}
	s.z0, s.z1 = nas.Share(g.nz, c.Rank(), c.Size())
	s.y0, s.y1 = nas.Share(g.ny, c.Rank(), c.Size())
	s.field = make([]complex128, g.nx*g.ny*(s.z1-s.z0))
	s.spectrum = make([]complex128, g.nx*(s.y1-s.y0)*g.nz)
	s.packed = make([]complex128, len(s.field))
	s.packedParts = collective.Slice(s.packed).Parts(nas.Counts(g.ny, g.nx*(s.z1-s.z0), c.Size())...)
	s.spectrumParts = collective.Slice(s.spectrum).Parts(nas.Counts(g.nz, g.nx*(s.y1-s.y0), c.Size())...)
	return s
}

// forward sets spectrum to the Fourier transform of field, which it spoils.
func (s *slab) forward(ctx context.Context) error {
	transform(s.field, s.nx, 1, forward)
	transform(s.field, s.ny, s.nx, forward)
	s.eachRun(func(field, packed []complex128) { copy(packed, field) })
	if err := s.comm.Alltoallv(ctx, s.packedParts, s.spectrumParts); err != nil {
		return err
	}
	transform(s.spectrum, s.nz, s.nx*(s.y1-s.y0), forward)
	return nil
}

// backward undoes forward, but for a factor of the number of cells. It spoils spectrum.
func (s *slab) backward(ctx context.Context) error {
	transform(s.spectrum, s.nz, s.nx*(s.y1-s.y0), backward)
	if err := s.comm.Alltoallv(ctx, s.spectrumParts, s.packedParts); err != nil {
		return err
	}
	s.eachRun(func(field, packed []complex128) { copy(field, packed) })
	transform(s.field, s.ny, s.nx, backward)
	transform(s.field, s.nx, 1, backward)
	return nil
}

// eachRun calls f with each rank's part of each plane, and with its place in packed.
func (s *slab) eachRun(f func(field, packed []complex128)) {
	rest := s.packed
	for rank := range s.comm.Size() {
		lo, hi := nas.Share(s.ny, rank, s.comm.Size())
		for z := range s.z1 - s.z0 {
			run := s.field[(z*s.ny+lo)*s.nx : (z*s.ny+hi)*s.nx]
			f(run, rest[:len(run)])
			rest = rest[len(run):]
		}
	}
}
