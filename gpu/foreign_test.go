package gpu_test

import (
	"bytes"
	"testing"

	"github.com/gorun-hpc/gorun/gpu"
	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/cuda/cudatest"
)

func allocForeign(t *testing.T, d *gpu.Device, kind cudatest.Kind, bytes int) gpu.Ptr {
	t.Helper()
	p, free, err := cudatest.Alloc((*cuda.Device)(d), kind, bytes)
	must(t, err)
	t.Cleanup(func() { must(t, free()) })
	return gpu.Ptr(p)
}

// secondContext returns d's second context and a stream in it.
func secondContext(t *testing.T, d *gpu.Device) (cuda.Context, gpu.Stream) {
	t.Helper()
	c, err := cudatest.SecondContext((*cuda.Device)(d))
	must(t, err)
	s, err := (*cuda.Device)(d).Driver().NewStream(c)
	must(t, err)
	t.Cleanup(func() { must(t, d.DestroyStream(gpu.Stream(s))) })
	return c, gpu.Stream(s)
}

func wantBytes(t *testing.T, d *gpu.Device, p gpu.Ptr, want []byte) {
	t.Helper()
	got := make([]byte, len(want))
	must(t, gpu.Download(d, got, p))
	if !bytes.Equal(got, want) {
		t.Errorf("the bytes at %#x are %.8x..., want %.8x...", p, got, want)
	}
}

func TestForeignMemoryOnEveryStream(t *testing.T) {
	each(t, func(t *testing.T, d *gpu.Device) {
		const size = 1000
		own, err := d.NewStream()
		must(t, err)
		_, others := secondContext(t, d)
		plain, value := alloc(t, d, size), byte(0)
		for _, kind := range cudatest.Kinds {
			p := allocForeign(t, d, kind, size)
			for _, s := range []gpu.Stream{0, gpu.Stream(cuda.LegacyStream), own, others} {
				value++
				want := bytes.Repeat([]byte{value}, size)
				want[0], want[size-1] = 0, 0
				must(t, gpu.Upload(d, p, make([]byte, size)))
				must(t, d.Fill(p+1, value, size-2, s))
				must(t, d.Copy(plain, p, size, s))
				must(t, d.Fill(p, 0xff, size, s))
				must(t, d.Copy(p, plain, size, s))
				if s == own || s == others {
					must(t, d.Sync(s))
				}
				wantBytes(t, d, p, want)
			}
			must(t, d.Unshare(p+size-1))
		}
		must(t, d.DestroyStream(own))
	})
}

func TestCopyBetweenContextsFollowsBothLegacyStreams(t *testing.T) {
	each(t, func(t *testing.T, d *gpu.Device) {
		inner := (*cuda.Device)(d)
		second, _ := secondContext(t, d)
		src, dst := allocForeign(t, d, cudatest.OtherContext, 1), alloc(t, d, 1)
		copyLate := func(slow cuda.Context, value byte) {
			dawdler, err := cudatest.NewDawdler(inner.Driver(), slow)
			must(t, err)
			t.Cleanup(func() { must(t, dawdler.Close()) })
			must(t, dawdler.Dawdle(0))
			must(t, d.Fill(src, value, 1, 0))
			must(t, d.Copy(dst, src, 1, 0))
		}
		copyLate(second, 1)
		wantBytes(t, d, dst, []byte{1})

		copyLate(inner.Context(), 2)
		must(t, gpu.Upload(d, src, []byte{3}))
		wantBytes(t, d, dst, []byte{2})
	})
}

func TestFreeOfForeignMemory(t *testing.T) {
	each(t, func(t *testing.T, d *gpu.Device) {
		for _, kind := range []cudatest.Kind{cudatest.Pool, cudatest.Managed, cudatest.OtherContext} {
			p, _, err := cudatest.Alloc((*cuda.Device)(d), kind, 64)
			must(t, err)
			must(t, d.Free(gpu.Ptr(p)))
			wantInvalid(t, d.Free(gpu.Ptr(p)), "Free", "no device memory")
		}
		wantInvalid(t, d.Free(allocForeign(t, d, cudatest.VMM, 2*cudatest.Granule)), "Free", "cuMemMap")
	})
}

func TestStreamsThatCannotBeUsed(t *testing.T) {
	each(t, func(t *testing.T, d *gpu.Device) {
		p, perThread, one := alloc(t, d, 64), gpu.Stream(cuda.PerThreadStream), gpu.Dim{X: 1}
		_, others := secondContext(t, d)
		_, echo := loadEcho(t, d)
		args := []gpu.Arg{gpu.Pointer(p), gpu.Int32(0), gpu.Int64(0), gpu.Float64(0), gpu.Float32(0)}

		wantInvalid(t, d.Fill(p, 0, 1, perThread), "Fill", "per-thread")
		wantInvalid(t, d.Copy(p, p+1, 1, perThread), "Copy", "per-thread")
		wantInvalid(t, d.Sync(perThread), "Sync", "per-thread")
		wantInvalid(t, echo.Launch(perThread, one, one, args...), "Launch", "per-thread")
		wantInvalid(t, echo.Launch(others, one, one, args...), "Launch", "another context")
	})
}
