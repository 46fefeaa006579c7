package kernels

import (
	"fmt"
	"testing"

	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/cuda/cudatest"
	"github.com/gorun-hpc/gorun/internal/elem"
)

// BenchmarkReduce times a two-rank allreduce from its launch until it is done.
func BenchmarkReduce(b *testing.B) {
	d := cudatest.Real(b)
	s := load(b, d)
	stream, err := d.NewStream(s.context)
	must(b, err)
	defer func() { must(b, d.DestroyStream(s.context, stream)) }()
	for _, c := range []struct {
		t           elem.Type
		op          elem.Op
		bytes, skew int // skew misaligns one buffer against the others
	}{
		{elem.TypeFloat32, elem.Sum, 16, 0},
		{elem.TypeFloat32, elem.Sum, 1 << 20, 0},
		{elem.TypeFloat32, elem.Sum, 16 << 20, 0},
		{elem.TypeFloat32, elem.Sum, 16 << 20, 4},
		{elem.TypeFloat32, elem.Sum, 256 << 20, 0},
		{elem.TypeBFloat16, elem.Sum, 16 << 20, 0},
		{elem.TypeInt8, elem.Sum, 16 << 20, 0},
		{elem.TypeInt8, elem.Sum, 16 << 20, 1},
		{elem.TypeFloat32, elem.Avg, 256 << 20, 0},
		{elem.TypeBFloat16, elem.Avg, 16 << 20, 0},
		{elem.TypeLocFloat64, elem.MinLoc, 16 << 20, 0},
	} {
		b.Run(fmt.Sprintf("%v/%v/bytes=%d/skew=%d", c.t, c.op, c.bytes, c.skew), func(b *testing.B) {
			dsts := []cuda.Ptr{alloc(b, s, c.bytes), alloc(b, s, c.bytes)}
			srcs := []cuda.Ptr{alloc(b, s, c.bytes), alloc(b, s, c.bytes+c.skew) + cuda.Ptr(c.skew)}
			b.SetBytes(4 * int64(c.bytes))
			for b.Loop() {
				if err := s.Reduce(stream, c.t, c.op, dsts, srcs, c.bytes/c.t.Size()); err != nil {
					b.Fatal(err)
				}
				if err := d.SyncStream(s.context, stream); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

// BenchmarkLoad times a first run's compilation if CUDA_CACHE_DISABLE is 1.
func BenchmarkLoad(b *testing.B) {
	d, err := cuda.Open(cudatest.Real(b), 0)
	must(b, err)
	for b.Loop() {
		s, err := Load(d)
		must(b, err)
		must(b, s.Close())
	}
}
