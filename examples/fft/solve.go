package main

import (
	"context"
	"log"
	"math"
	"slices"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/examples/internal/nas"
)

const (
	alpha = 1e-6 // in ∂u/∂t = α∇²u
	steps = 6
)

// solve starts from a random field, and returns its checksums at times 1 to steps.
func solve(ctx context.Context, s *slab, out *log.Logger) (checksums [steps]complex128, err error) {
	random := nas.NewRandom(2 * s.nx * s.ny * s.z0) // two numbers for each cell of lower ranks
	for i := range s.field {
		s.field[i] = complex(random.Float64(), random.Float64())
	}
	if err := s.forward(ctx); err != nil {
		return checksums, err
	}
	initial := slices.Clone(s.spectrum)

	for i := range checksums {
		s.diffuse(initial, float64(i+1))
		if err := s.backward(ctx); err != nil {
			return checksums, err
		}
		if checksums[i], err = s.checksum(ctx); err != nil {
			return checksums, err
		}
		out.Printf("step %d     checksum %.10f %+.10fi", i+1, real(checksums[i]), imag(checksums[i]))
	}
	return checksums, nil
}

// diffuse sets spectrum to what the initial one has become at time t. The wave with
// the vector k keeps its shape, and decays as exp(−4απ²|k|²t).
func (s *slab) diffuse(initial []complex128, t float64) {
	at := 0
	for z := range s.nz {
		for y := s.y0; y < s.y1; y++ {
			for x := range s.nx {
				kx, ky, kz := min(x, s.nx-x), min(y, s.ny-y), min(z, s.nz-z) // the upper half are negative
				decay := math.Exp(-4 * alpha * math.Pi * math.Pi * float64(kx*kx+ky*ky+kz*kz) * t)
				s.spectrum[at] = initial[at] * complex(decay, 0)
				at++
			}
		}
	}
}

// checksum adds up 1024 cells of the field, whichever ranks have them, and makes up
// for the factor that backward leaves.
func (s *slab) checksum(ctx context.Context) (complex128, error) {
	var mine complex128
	for j := 1; j <= 1024; j++ {
		if x, y, z := j%s.nx, 3*j%s.ny, 5*j%s.nz; s.z0 <= z && z < s.z1 {
			mine += s.field[((z-s.z0)*s.ny+y)*s.nx+x]
		}
	}
	sum, err := collective.AllreduceValue(ctx, s.comm, mine, collective.Sum)
	return sum / complex(float64(s.nx*s.ny*s.nz), 0), err
}
