package collective_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/cuda/cudatest"
)

// BenchmarkHalo times one face of 256³ float64 cells, from its Isend until it is in the
// ghost cells opposite. The rank is its own neighbour, so that the time is not that of
// a GPU switching between processes. "plain" is as many bytes without gaps.
func BenchmarkHalo(b *testing.B) {
	const n = 256
	const cells = (n + 2) * (n + 2) * (n + 2)
	onDevice := func(b *testing.B, c *collective.Comm) collective.Buffer {
		cudatest.Real(b)
		d, err := c.GPU()
		if err != nil {
			b.Fatal(err)
		}
		p, err := d.Alloc(8 * cells)
		if err != nil {
			b.Fatal(err)
		}
		b.Cleanup(func() { _ = d.Free(p) })
		return collective.Device[float64](p, cells)
	}
	onHost := func(*testing.B, *collective.Comm) collective.Buffer { return collective.Slice(make([]float64, cells)) }
	for _, path := range []struct {
		name  string
		mode  collective.GPUMode
		array func(*testing.B, *collective.Comm) collective.Buffer
	}{{"cudaipc", collective.Aware, onDevice}, {"staging", collective.Staged, onDevice}, {"host", collective.Aware, onHost}} {
		for axis, name := range []string{"axis-0", "axis-1", "axis-2", "plain"} {
			b.Run(fmt.Sprint(path.name, "/", name), func(b *testing.B) {
				ctx := context.Background()
				c, err := collective.Init(ctx, collective.WithGPUMode(path.mode))
				if err != nil {
					b.Fatal(err)
				}
				b.Cleanup(func() { _ = c.Close() })
				array := path.array(b, c)
				layer := func(index int) collective.Buffer {
					lo, hi := [3]int{1, 1, 1}, [3]int{n + 1, n + 1, n + 1}
					if axis == len(lo) {
						return array.Sub(index*n*n, (index+1)*n*n)
					}
					lo[axis], hi[axis] = index, index+1
					return array.Box([3]int{n + 2, n + 2, n + 2}, lo, hi)
				}
				face, ghosts := layer(n), layer(0)
				exchange := func() {
					sending := c.Isend(face, 0, 0)
					if err := errors.Join(errorOf(c.Recv(ctx, ghosts, 0, 0)), errorOf(sending.Wait(ctx))); err != nil {
						b.Fatal(err)
					}
				}
				exchange() // loads the kernel
				b.SetBytes(8 * n * n)
				for b.Loop() {
					exchange()
				}
			})
		}
	}
}
