package collective_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"testing"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/cuda/cudatest"
	"github.com/gorun-hpc/gorun/internal/ranktest"
)

// BenchmarkTemporaryMemory reports by how much a rank grows from just before its first
// large collective until after its last. The collector is off, so all that was ever
// allocated counts, as do shared and pinned memory, and the GPU's.
func BenchmarkTemporaryMemory(b *testing.B) {
	const size = 4
	add := collective.NewOp(addTerms, false)
	for _, way := range []struct {
		name            string
		op              collective.Op
		device, strided bool
		options         []collective.Option
	}{
		{name: "shm", op: collective.Sum},
		{name: "schedule", op: collective.Sum, options: []collective.Option{ranktest.Scheduled()}},
		{name: "reproducible", op: collective.Sum, options: []collective.Option{collective.WithReproducible(true), ranktest.Scheduled()}},
		{name: "NewOp", op: add},
		{name: "strided", op: collective.Sum, strided: true},
		{name: "cudaipc", op: collective.Sum, device: true},
		{name: "device-strided", op: collective.Sum, device: true, strided: true},
		{name: "staged", op: collective.Sum, device: true, options: []collective.Option{collective.WithGPUMode(collective.Staged)}},
	} {
		for _, bytes := range []int{16 << 20, 1 << 30} {
			b.Run(fmt.Sprintf("%s/%dMiB", way.name, bytes>>20), func(b *testing.B) {
				if way.device {
					cudatest.Real(b)
				}
				debug.FreeOSMemory()
				debug.FreeOSMemory() // the second empties the pools
				defer debug.SetGCPercent(debug.SetGCPercent(-1))
				err := collective.Run(b.Context(), size, func(ctx context.Context, c *collective.Comm) error {
					data, held, free, err := weighedBuffer(c, way.device, bytes)
					if err != nil {
						return err
					}
					if way.strided {
						data = data.Strided(data.Len()/64, 63, 64)
					}
					err = c.Barrier(ctx)
					before, beforeErr := held()
					err = errors.Join(err, beforeErr, c.Barrier(ctx))
					for range b.N {
						err = errors.Join(err, c.Allreduce(ctx, data, data, way.op), c.Broadcast(ctx, data, 1))
					}
					err = errors.Join(err, c.Barrier(ctx))
					after, afterErr := held()
					if c.Rank() == 0 {
						b.ReportMetric(float64(after-before)/size/(1<<20), "MiB/rank")
					}
					return errors.Join(err, afterErr, c.Barrier(ctx), free())
				}, way.options...)
				if err != nil {
					b.Fatal(err)
				}
			})
		}
	}
}

// weighedBuffer returns a buffer whose pages have been touched, and a function that
// gives the memory that the process and the device hold.
func weighedBuffer(c *collective.Comm, onDevice bool, bytes int) (_ collective.Buffer, held func() (int64, error), free func() error, err error) {
	if !onDevice {
		data := make([]float32, bytes/4)
		for i := range data {
			data[i] = 1
		}
		return collective.Slice(data), residentBytes, func() error { return nil }, nil
	}
	d, err := c.GPU()
	if err != nil {
		return nothing, nil, nil, err
	}
	p, err := d.Alloc(bytes)
	return collective.Device[float32](p, bytes/4), func() (int64, error) {
		resident, residentErr := residentBytes()
		unused, total, err := d.MemInfo()
		return resident + total - unused, errors.Join(err, residentErr)
	}, func() error { return d.Free(p) }, err
}

func residentBytes() (int64, error) {
	text, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		return 0, err
	}
	var mapped, resident int64
	_, err = fmt.Sscan(string(text), &mapped, &resident)
	return resident * int64(os.Getpagesize()), err
}
