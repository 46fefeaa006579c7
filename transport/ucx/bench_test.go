package ucx_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/cuda/cudatest"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/ranktest"
	"github.com/gorun-hpc/gorun/internal/ucx/ucxtest"
)

// BenchmarkRoundTrip sets the Mover beside staging, and UCX beside TCP.
func BenchmarkRoundTrip(b *testing.B) {
	ucxtest.Require(b)
	for _, way := range []struct {
		network collective.Network
		memory  ranktest.Memory
		mode    collective.GPUMode
	}{
		{collective.TCP, ranktest.Heap, collective.Aware},
		{collective.UCX, ranktest.Heap, collective.Aware},
		{collective.UCX, ranktest.Device, collective.Aware},
		{collective.UCX, ranktest.Device, collective.Staged},
	} {
		for _, size := range []int{8, 16 * large} {
			b.Run(fmt.Sprintf("%s-%s-%s-%d", way.network, way.memory, way.mode, size), func(b *testing.B) {
				if way.memory == ranktest.Device {
					cudatest.Real(b)
				}
				b.SetBytes(2 * int64(size))
				err := collective.Run(b.Context(), 2, func(ctx context.Context, c *collective.Comm) error {
					return roundTrips(ctx, b, c, way.memory, size)
				}, collective.WithPretendMachines(2), collective.WithNetwork(way.network), collective.WithGPUMode(way.mode))
				if err != nil {
					b.Fatal(err)
				}
			})
		}
	}
}

func roundTrips(ctx context.Context, b *testing.B, c *collective.Comm, memory ranktest.Memory, size int) error {
	r, err := ranktest.NewRegion(c, memory, elem.TypeUint8, make([]byte, size), true)
	if err != nil {
		return err
	}
	for i := -1; i < b.N && err == nil; i++ {
		if c.Rank() == 1 {
			err = errors.Join(errorOf(c.Recv(ctx, r.Buffer, 0, 0)), c.Send(ctx, r.Buffer, 0, 0))
			continue
		}
		if i == 0 {
			b.ResetTimer()
		}
		err = errors.Join(c.Send(ctx, r.Buffer, 1, 0), errorOf(c.Recv(ctx, r.Buffer, 1, 0)))
	}
	if c.Rank() == 0 {
		b.StopTimer()
	}
	return errors.Join(err, r.Free())
}
