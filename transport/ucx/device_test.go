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

// ring passes a message round, and checks whether the Mover took it.
func ring(ctx context.Context, c *collective.Comm, from, to ranktest.Memory, size int, moved bool) error {
	before := c.Stats().Transports["ucx"].SingleCopy
	if err := ranktest.Ring(ctx, c, from, to, elem.TypeUint8, size); err != nil {
		return err
	}
	if got := c.Stats().Transports["ucx"].SingleCopy > before; got != moved {
		return fmt.Errorf("%d bytes from %s to %s: moved by ucx is %t, want %t", size, from, to, got, moved)
	}
	return nil
}

func staged(ctx context.Context, c *collective.Comm) error {
	return errors.Join(
		ring(ctx, c, ranktest.Device, ranktest.Device, large, false),
		ring(ctx, c, ranktest.Heap, ranktest.Device, large, false),
		ring(ctx, c, ranktest.Device, ranktest.Heap, large, false))
}

func TestClusterDeviceBuffersAreStagedWhereUCXCannotHaveThem(t *testing.T) {
	ucxtest.Require(t)
	t.Run("sim", func(t *testing.T) { spread(2).Simulated(t, staged) })
	t.Run("real-staged", func(t *testing.T) {
		cudatest.Real(t)
		spread(2, collective.WithGPUMode(collective.Staged)).Goroutines(t, staged)
	})
	t.Run("real-without-cuda", func(t *testing.T) {
		cudatest.Real(t)
		t.Setenv("UCX_TLS", "tcp")
		spread(2).Goroutines(t, staged)
	})
}

func TestClusterDeviceBuffersMove(t *testing.T) {
	cudatest.Real(t)
	ucxtest.RequireCUDA(t)
	spread(2).OnHost(t, func(ctx context.Context, c *collective.Comm) error {
		err := errors.Join(
			ring(ctx, c, ranktest.Device, ranktest.Device, 1000, false),
			ring(ctx, c, ranktest.Device, ranktest.Device, 5*large+3, true),
			ring(ctx, c, ranktest.Heap, ranktest.Device, large, true),
			ring(ctx, c, ranktest.Device, ranktest.Heap, large, true),
			ring(ctx, c, ranktest.Heap, ranktest.Heap, large, true))
		for _, memory := range ranktest.Foreign {
			err = errors.Join(err, ring(ctx, c, memory, ranktest.Device, large, false), ring(ctx, c, ranktest.Device, memory, large, false))
		}
		return errors.Join(err, ranktest.Sweep(ctx, c, ranktest.Device, 300_001))
	})
}

// Each message is from a new allocation, which a cache of mappings would keep alive.
func TestClusterGPUMemoryDoesNotGrow(t *testing.T) {
	cudatest.Real(t)
	ucxtest.RequireCUDA(t)
	t.Setenv("UCX_TLS", "tcp,cuda")
	spread(2).Processes(t, func(ctx context.Context, c *collective.Comm) error {
		d, err := c.GPU()
		if err != nil {
			return err
		}
		freeNow := func() (int64, error) {
			err := c.Barrier(ctx)
			free, _, infoErr := d.MemInfo()
			return free, errors.Join(err, infoErr, c.Barrier(ctx))
		}
		before, err := freeNow()
		for round := 0; round < 16 && err == nil; round++ {
			err = ring(ctx, c, ranktest.Device, ranktest.Device, (2+round/2)*large, true)
		}
		after, afterErr := freeNow()
		if before-after > 8*large {
			return fmt.Errorf("the GPU has lost %d MiB", (before-after)>>20)
		}
		return errors.Join(err, afterErr)
	})
}
