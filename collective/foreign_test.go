package collective_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/gpu"
	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/cuda/cudatest"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/ranktest"
)

// TestForeignMemory runs all of its checks in each job, because on a real GPU
// every rank has two contexts to make.
func TestForeignMemory(t *testing.T) {
	for mode, carrier := range map[collective.GPUMode]string{collective.Aware: "cudaipc", collective.Staged: "staging"} {
		checks := []ranktest.Func{
			foreignMessages, foreignCollectives, foreignStreams, foreignRefusals, halvesAccumulateInFloat32,
			func(_ context.Context, c *collective.Comm) error { return carriedBy(c, carrier) },
			foreignHostMessages, // always staged
		}
		t.Run(string(mode), func(t *testing.T) {
			job := ranks(3, collective.WithGPUMode(mode))
			job.Define = cudatest.DefineDawdle
			job.OnGPU(t, func(ctx context.Context, c *collective.Comm) error {
				for _, check := range checks {
					if err := check(ctx, c); err != nil {
						return err
					}
				}
				return nil
			})
		})
	}
}

func foreignMessages(ctx context.Context, c *collective.Comm) error {
	for _, kind := range ranktest.Foreign {
		if err := ranktest.Ring(ctx, c, kind, kind, elem.TypeUint8, large+3); err != nil {
			return err
		}
	}
	return foreignMessagesWith(ctx, c, ranktest.Device)
}

func foreignHostMessages(ctx context.Context, c *collective.Comm) error {
	return foreignMessagesWith(ctx, c, ranktest.Heap)
}

func foreignMessagesWith(ctx context.Context, c *collective.Comm, other ranktest.Memory) error {
	for _, kind := range ranktest.Foreign {
		for _, route := range [][2]ranktest.Memory{{kind, other}, {other, kind}} {
			if err := ranktest.Ring(ctx, c, route[0], route[1], elem.TypeUint8, 20_001); err != nil {
				return err
			}
		}
	}
	return nil
}

func foreignCollectives(ctx context.Context, c *collective.Comm) error {
	for _, kind := range ranktest.Foreign {
		if err := ranktest.Sweep(ctx, c, kind, 1001); err != nil {
			return err
		}
	}
	for _, byRank := range [][3]ranktest.Memory{
		{ranktest.Device, ranktest.Pool, ranktest.OtherContext},
		{ranktest.Managed, ranktest.Device, ranktest.VMM},
	} {
		if err := ranktest.Sweep(ctx, c, byRank[c.Rank()], 1001); err != nil {
			return err
		}
	}
	return nil
}

// mustPrepare ends a rank whose preparations fail.
func mustPrepare[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A lateFill is memory whose bytes are still to be set by work on a stream.
type lateFill struct {
	what    string
	context cuda.Context // of the stream
	stream  cuda.Stream
	memory  cuda.Ptr // 0: from a pool, behind the stream's other work
}

const lateBytes = 4096

// allreduce sums the first half of the memory and copies the sum to the second.
// Only the stream orders these steps.
func (l lateFill) allreduce(ctx context.Context, c *collective.Comm, d *gpu.Device) error {
	const half = lateBytes / 2
	driver, p, s := (*cuda.Device)(d).Driver(), gpu.Ptr(l.memory), gpu.Stream(l.stream)
	dawdler := mustPrepare(cudatest.NewDawdler(driver, l.context))
	err := dawdler.Dawdle(l.stream)
	if p == 0 {
		p = gpu.Ptr(mustPrepare(mustPrepare(cudatest.ForeignOf(driver)).AllocAsync(l.context, lateBytes, l.stream)))
	}
	err = errors.Join(err, driver.Fill(l.context, cuda.Ptr(p), 1, lateBytes, l.stream))
	b, got := collective.Device[byte](p, half).On(s), make([]byte, lateBytes)
	sum := c.Iallreduce(b, b, collective.Sum)
	return errors.Join(err,
		sum.WaitOn(ctx, s), driver.Copy(l.context, cuda.Ptr(p+half), cuda.Ptr(p), half, l.stream),
		driver.SyncStream(l.context, l.stream), errorOf(sum.Wait(ctx)), gpu.Download(d, got, p),
		equal("the sum in "+l.what, got, bytes.Repeat([]byte{byte(c.Size())}, lateBytes)),
		d.Free(p), dawdler.Close())
}

func foreignStreams(ctx context.Context, c *collective.Comm) (err error) {
	d := mustPrepare(c.GPU())
	inner := (*cuda.Device)(d)
	driver, primary, second := inner.Driver(), inner.Context(), mustPrepare(cudatest.SecondContext(inner))
	ours, theirs := mustPrepare(driver.NewStream(primary)), mustPrepare(driver.NewStream(second))
	alloc := func(c cuda.Context) cuda.Ptr { return mustPrepare(driver.Alloc(c, lateBytes)) }
	for _, l := range []lateFill{
		{"another context, on its stream 0", second, 0, alloc(second)},
		{"another context, on CU_STREAM_LEGACY", second, cuda.LegacyStream, alloc(second)},
		{"another context, on its stream", second, theirs, alloc(second)},
		{"another context, on our stream", primary, ours, alloc(second)},
		{"our context, on another's stream", second, theirs, alloc(primary)},
		{"a pool, on stream 0", primary, 0, 0},
		{"a pool, on our stream", primary, ours, 0},
		{"a pool, on another context's stream", second, theirs, 0},
	} {
		err = errors.Join(err, l.allreduce(ctx, c, d))
	}
	return errors.Join(err, d.DestroyStream(gpu.Stream(ours)), d.DestroyStream(gpu.Stream(theirs)))
}

func foreignRefusals(ctx context.Context, c *collective.Comm) error {
	const granule = cudatest.Granule
	d := (*cuda.Device)(mustPrepare(c.GPU()))
	foreign := mustPrepare(cudatest.ForeignOf(d.Driver()))
	p := mustPrepare(foreign.Reserve(d.Context(), 2*granule))
	b := collective.Device[byte](gpu.Ptr(p), 2*granule)
	mapped, overrun := b.Sub(granule-8, granule), b.Sub(granule-8, granule+1)
	return errors.Join(
		foreign.Map(d.Context(), p, granule),
		invalid(c.Send(ctx, overrun, 0, 0), "Send", "only the first 8 are mapped"),
		invalid(c.Allreduce(ctx, overrun, overrun, collective.Sum), "Allreduce", "only the first 8 are mapped"),
		invalid(errorOf(c.Recv(ctx, b.Sub(granule, granule+1), 0, 0)), "Recv", "no device memory"),
		invalid(c.Broadcast(ctx, mapped.On(gpu.Stream(cuda.PerThreadStream)), 0), "Broadcast", "per-thread stream"),
		c.Broadcast(ctx, mapped, 0),
		foreign.Unmap(d.Context(), p, granule), foreign.Unreserve(d.Context(), p, 2*granule),
	)
}

// halvesAccumulateInFloat32 adds ones to a number that is too large to notice
// them one at a time in its own type.
func halvesAccumulateInFloat32(ctx context.Context, c *collective.Comm) error {
	return errors.Join(addOnes(ctx, c, collective.NewFloat16, 2048), addOnes(ctx, c, collective.NewBFloat16, 256))
}

func addOnes[T collective.Float16 | collective.BFloat16](ctx context.Context, c *collective.Comm, round func(float32) T, start float32) error {
	const count = 1001 // for both the wide loads of a kernel and its tail
	mine, want := round(1), round(start+float32(c.Size()-1))
	if c.Rank() == 0 {
		mine = round(start)
	}
	if round(start+1) != round(start) || want == round(start) {
		return fmt.Errorf("%v cannot tell the two ways of adding apart", start)
	}
	filled := func(value T) []byte { return elem.Bytes(slices.Repeat([]T{value}, count)) }
	r := mustPrepare(ranktest.NewRegion(c, ranktest.Device, elem.TypeOf[T](), filled(mine), true))
	if err := errors.Join(c.Allreduce(ctx, r.Buffer, r.Buffer, collective.Sum), r.Check(filled(want)), r.Free()); err != nil {
		return fmt.Errorf("%T: %w", want, err)
	}
	return nil
}
