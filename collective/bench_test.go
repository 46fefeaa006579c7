package collective_test

import (
	"context"
	"testing"

	"github.com/gorun-hpc/gorun/collective"
)

// These run on one rank, and so time the library's own instructions and no cache misses.

func benchmarkAlone(b *testing.B, call func(context.Context, *collective.Comm, collective.Buffer) error) {
	ctx := context.Background()
	c, err := collective.Init(ctx)
	if err != nil {
		b.Fatal(err)
	}
	data := collective.Slice(make([]float64, 1))
	b.ReportAllocs()
	for b.Loop() {
		if err := call(ctx, c, data); err != nil {
			b.Fatal(err)
		}
	}
	if err := c.Close(); err != nil {
		b.Fatal(err)
	}
}

func BenchmarkSendRecv(b *testing.B) {
	benchmarkAlone(b, func(ctx context.Context, c *collective.Comm, data collective.Buffer) error {
		if err := c.Send(ctx, data, 0, 0); err != nil {
			return err
		}
		return errorOf(c.Recv(ctx, data, 0, 0))
	})
}

func BenchmarkAllreduce(b *testing.B) {
	benchmarkAlone(b, func(ctx context.Context, c *collective.Comm, data collective.Buffer) error {
		return c.Allreduce(ctx, data, data, collective.Sum)
	})
}
