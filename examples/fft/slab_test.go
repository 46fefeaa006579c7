package main

import (
	"fmt"
	"math"
	"math/cmplx"
	"testing"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/collective/collectivetest"
	"github.com/gorun-hpc/gorun/examples/internal/nas"
)

// coefficient works out one cell of a whole field's transform from the definition.
func coefficient(g grid, field []complex128, kx, ky, kz int) (sum complex128) {
	for at, u := range field {
		x, y, z := at%g.nx, at/g.nx%g.ny, at/(g.nx*g.ny)
		turns := float64(kx*x)/float64(g.nx) + float64(ky*y)/float64(g.ny) + float64(kz*z)/float64(g.nz)
		sum += u * cmplx.Rect(1, -2*math.Pi*turns)
	}
	return sum
}

// The checksums sample few cells, and this looks at all. On 5 ranks one has no planes,
// and on 11 some have no lines either.
func TestTransformsMatchTheDefinition(t *testing.T) {
	g := grid{nx: 16, ny: 8, nz: 4}
	field, random := make([]complex128, g.nx*g.ny*g.nz), nas.NewRandom(0)
	for i := range field {
		field[i] = complex(random.Float64(), random.Float64())
	}
	near := func(a, b complex128) bool { return cmplx.Abs(a-b) < 1e-10 }

	rank := func(t testing.TB, c *collective.Comm) {
		s := newSlab(c, g)
		mine := field[g.nx*g.ny*s.z0 : g.nx*g.ny*s.z1]
		copy(s.field, mine)
		if err := s.forward(t.Context()); err != nil {
			t.Fatal(err)
		}
		for at, got := range s.spectrum {
			line, lines := at/g.nx, s.y1-s.y0
			kx, ky, kz := at%g.nx, s.y0+line%lines, line/lines
			if want := coefficient(g, field, kx, ky, kz); !near(got, want) {
				t.Fatalf("the wave (%d, %d, %d) is %v, want %v", kx, ky, kz, got, want)
			}
		}
		if err := s.backward(t.Context()); err != nil {
			t.Fatal(err)
		}
		for at, u := range mine {
			if want := u * complex(float64(len(field)), 0); !near(s.field[at], want) {
				t.Fatalf("cell %d came back as %v, want %v", at, s.field[at], want)
			}
		}
	}
	for _, ranks := range []int{1, 3, 5, 11} {
		t.Run(fmt.Sprint("ranks=", ranks), func(t *testing.T) { collectivetest.Run(t, ranks, rank) })
	}
}
