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

	// Part i of field is the cells that rank i has in its spectrum, and the other
	// way round. So to transpose the grid is to send one list into the other.
	fieldParts, spectrumParts []collective.Buffer
}

func newSlab(c *collective.Comm, g grid) *slab {
	s := &slab{grid: g, comm: c}
	s.z0, s.z1 = nas.Share(g.nz, c.Rank(), c.Size())
	s.y0, s.y1 = nas.Share(g.ny, c.Rank(), c.Size())
	planes, lines := s.z1-s.z0, s.y1-s.y0
	s.field = make([]complex128, planes*g.ny*g.nx)
	s.spectrum = make([]complex128, g.nz*lines*g.nx)

	// The parts of spectrum follow one another, since they differ in z. Those of
	// field differ in y, and so each is a box with a piece of every plane.
	s.spectrumParts = collective.Slice(s.spectrum).Parts(nas.Counts(g.nz, lines*g.nx, c.Size())...)
	for rank := range c.Size() {
		y0, y1 := nas.Share(g.ny, rank, c.Size())
		box := collective.Slice(s.field).Box([3]int{planes, g.ny, g.nx}, [3]int{0, y0, 0}, [3]int{planes, y1, g.nx})
		s.fieldParts = append(s.fieldParts, box)
	}
	return s
}

// forward sets spectrum to the Fourier transform of field, which it spoils.
func (s *slab) forward(ctx context.Context) error {
	transform(s.field, s.nx, 1, forward)
	transform(s.field, s.ny, s.nx, forward)
	if err := s.comm.Alltoallv(ctx, s.fieldParts, s.spectrumParts); err != nil {
		return err
	}
	transform(s.spectrum, s.nz, s.nx*(s.y1-s.y0), forward)
	return nil
}

// backward undoes forward, but for a factor of the number of cells. It spoils spectrum.
func (s *slab) backward(ctx context.Context) error {
	transform(s.spectrum, s.nz, s.nx*(s.y1-s.y0), backward)
	if err := s.comm.Alltoallv(ctx, s.spectrumParts, s.fieldParts); err != nil {
		return err
	}
	transform(s.field, s.ny, s.nx, backward)
	transform(s.field, s.nx, 1, backward)
	return nil
}
