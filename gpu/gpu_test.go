package gpu_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/gorun-hpc/gorun/gpu"
	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/cuda/cudatest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func errorOf[T any](_ T, err error) error { return err }

func wantInvalid(t *testing.T, err error, call, detail string) {
	t.Helper()
	if !errors.Is(err, gpu.ErrInvalid) || !strings.HasPrefix(err.Error(), "gpu."+call+": ") || !strings.Contains(err.Error(), detail) {
		t.Errorf("got %v, want ErrInvalid from %s saying %q", err, call, detail)
	}
}

func each(t *testing.T, test func(*testing.T, *gpu.Device)) {
	cudatest.Each(t, func(t *testing.T, driver cuda.Driver) {
		d, err := cuda.Open(driver, 0)
		must(t, err)
		test(t, (*gpu.Device)(d))
	}, cudatest.DefineEcho, cudatest.DefineDawdle)
}

func alloc(t *testing.T, d *gpu.Device, bytes int) gpu.Ptr {
	t.Helper()
	p, err := d.Alloc(bytes)
	must(t, err)
	t.Cleanup(func() { must(t, d.Free(p)) })
	return p
}

func TestOpen(t *testing.T) {
	d, err := gpu.Open(0)
	if gpu.Count() == 0 {
		if d != nil || !errors.Is(err, gpu.ErrNoGPU) || !strings.Contains(err.Error(), "no GPU: ") {
			t.Fatalf("got %v, %v; want ErrNoGPU with a reason", d, err)
		}
		return
	}
	must(t, err)
	if d.Ordinal() != 0 || d.Name() == "" || d.UUID() == (gpu.UUID{}) {
		t.Errorf("opened GPU %d, %q, %v", d.Ordinal(), d.Name(), d.UUID())
	}
	wantInvalid(t, errorOf(gpu.Open(-1)), "Open", "no GPU -1")
}

func TestUUIDText(t *testing.T) {
	u := gpu.UUID{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}
	if got, want := u.String(), "GPU-00010203-0405-0607-0809-0a0b0c0d0e0f"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestCopies(t *testing.T) {
	each(t, func(t *testing.T, d *gpu.Device) {
		type cell struct {
			id   uint16
			tags [2]uint8
		}
		const size = 4
		p := alloc(t, d, 5*size)
		s, err := d.NewStream()
		must(t, err)
		must(t, gpu.Upload(d, p, []cell{{1, [2]uint8{2, 3}}, {4, [2]uint8{5, 6}}}))
		must(t, d.Fill(p+2*size, 9, 3*size, s))
		must(t, d.Copy(p+2*size, p, 2*size, s))
		must(t, d.Sync(s))
		must(t, d.DestroyStream(s))

		got := make([]cell, 3)
		must(t, gpu.Download(d, got, p+2*size))
		if want := []cell{{1, [2]uint8{2, 3}}, {4, [2]uint8{5, 6}}, {0x909, [2]uint8{9, 9}}}; !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestNothingIsValid(t *testing.T) {
	each(t, func(t *testing.T, d *gpu.Device) {
		p := alloc(t, d, 0)
		must(t, errors.Join(gpu.Upload(d, p, []int{}), gpu.Download(d, []int{}, p), d.Copy(p, p, 0, 0), d.Fill(p, 1, 0, 0), d.Unshare(p)))
	})
}

func TestOutOfMemory(t *testing.T) {
	each(t, func(t *testing.T, d *gpu.Device) {
		free, total, err := d.MemInfo()
		must(t, err)
		if free <= 0 || free > total {
			t.Errorf("%d of %d bytes are free", free, total)
		}
		_, err = d.Alloc(2 * int(total))
		if !errors.Is(err, gpu.ErrOutOfMemory) || !strings.Contains(err.Error(), fmt.Sprint(2*total)) {
			t.Errorf("got %v, want ErrOutOfMemory with the size", err)
		}
	})
}

func TestBadMemoryArguments(t *testing.T) {
	each(t, func(t *testing.T, d *gpu.Device) {
		p, q := alloc(t, d, 64), alloc(t, d, 128)
		dead, err := d.Alloc(64)
		must(t, err)
		must(t, d.Free(dead))
		type nested struct{ Items [1]struct{ Name string } }

		wantInvalid(t, errorOf(d.Alloc(-1)), "Alloc", "-1 bytes")
		wantInvalid(t, d.Free(p+8), "Free", "8 bytes past the start")
		wantInvalid(t, d.Free(dead), "Free", fmt.Sprintf("no device memory is allocated at %#x", dead))
		wantInvalid(t, d.Unshare(dead), "Unshare", "no device memory")
		wantInvalid(t, gpu.Upload(d, p+8, make([]int64, 8)), "Upload", "64 bytes do not fit")
		wantInvalid(t, gpu.Upload(d, 0, []byte{1}), "Upload", "allocated at 0x0")
		wantInvalid(t, gpu.Upload(d, p, []*int{nil}), "Upload", "*int holds pointers")
		wantInvalid(t, gpu.Download(d, make([]byte, 65), p), "Download", "65 bytes do not fit")
		wantInvalid(t, gpu.Download(d, make([]nested, 1), p), "Download", "nested holds pointers")
		wantInvalid(t, d.Copy(p, q, 65, 0), "Copy", fmt.Sprintf("do not fit at %#x", p))
		wantInvalid(t, d.Copy(q, p, 65, 0), "Copy", fmt.Sprintf("do not fit at %#x", p))
		wantInvalid(t, d.Copy(q, q+8, 9, 0), "Copy", "overlap")
		wantInvalid(t, d.Fill(p, 0, -2, 0), "Fill", "-2 bytes")
		wantInvalid(t, d.Fill(p+1, 0, math.MaxInt, 0), "Fill", "ends after 63")
		wantInvalid(t, d.DestroyStream(0), "DestroyStream", "stream 0")
		wantInvalid(t, d.DestroyStream(gpu.Stream(cuda.LegacyStream)), "DestroyStream", "stream 1")
	})
}

// watchingSharer counts the calls that name an allocation while it is alive.
type watchingSharer struct {
	cuda.Holder
	driver cuda.Driver
	ptr    cuda.Ptr
	calls  int
}

func (s *watchingSharer) Unshare(id cuda.BufferID) {
	if a, ok, _ := s.driver.Lookup(s.ptr); ok && a.ID == id {
		s.calls++
	}
}

func TestFreeUnsharesFirst(t *testing.T) {
	each(t, func(t *testing.T, d *gpu.Device) {
		p, err := d.Alloc(64)
		must(t, err)
		inner := (*cuda.Device)(d)
		s := &watchingSharer{driver: inner.Driver(), ptr: cuda.Ptr(p)}
		inner.AddHolder(s)
		defer inner.RemoveHolder(s)
		must(t, d.Unshare(p+8))
		must(t, d.Free(p))
		if s.calls != 2 {
			t.Errorf("the live allocation was unshared %d times, want 2", s.calls)
		}
	})
}

func loadEcho(t *testing.T, d *gpu.Device) (*gpu.Module, *gpu.Kernel) {
	m, err := d.LoadPTX(cudatest.EchoPTX)
	must(t, err)
	t.Cleanup(func() { must(t, m.Close()) })
	k, err := m.Kernel("echo")
	must(t, err)
	return m, k
}

func TestLaunch(t *testing.T) {
	each(t, func(t *testing.T, d *gpu.Device) {
		_, echo := loadEcho(t, d)
		want := cudatest.Echo{I32: -1, I64: -2 << 40, F64: 0.1, F32: 0.2, Grid: [3]int32{3, 1, 1}, Block: [3]int32{4, 5, 6}}
		out := alloc(t, d, binary.Size(want))
		for _, integers := range [][2]gpu.Arg{
			{gpu.Int32(want.I32), gpu.Int64(want.I64)},
			{gpu.Uint32(uint32(want.I32)), gpu.Uint64(uint64(want.I64))},
		} {
			got := make([]cudatest.Echo, 1)
			must(t, gpu.Upload(d, out, got))
			must(t, echo.Launch(0, gpu.Dim{X: 3}, gpu.Dim{X: 4, Y: 5, Z: 6},
				gpu.Pointer(out), integers[0], integers[1], gpu.Float64(want.F64), gpu.Float32(want.F32)))
			must(t, gpu.Download(d, got, out))
			if got[0] != want {
				t.Errorf("got %+v, want %+v", got[0], want)
			}
		}
	})
}

func TestBadKernelArguments(t *testing.T) {
	each(t, func(t *testing.T, d *gpu.Device) {
		m, echo := loadEcho(t, d)
		one := gpu.Dim{X: 1}
		args := []gpu.Arg{gpu.Pointer(0), gpu.Int32(0), gpu.Int64(0), gpu.Float64(0), gpu.Float32(0)}
		with := func(i int, a gpu.Arg) []gpu.Arg { return slices.Replace(slices.Clone(args), i, i+1, a) }

		wantInvalid(t, errorOf(d.LoadPTX("stencil.ptx")), "LoadPTX", `"stencil.ptx" has no .entry`)
		wantInvalid(t, errorOf(m.Kernel("ohce")), "Kernel", `no "ohce" among ["echo"]`)
		wantInvalid(t, echo.Launch(0, gpu.Dim{}, one, args...), "Launch", "grid {0 1 1}")
		wantInvalid(t, echo.Launch(0, gpu.Dim{X: 1<<32 + 1}, one, args...), "Launch", "grid {4294967297 1 1}")
		wantInvalid(t, echo.Launch(0, one, gpu.Dim{X: 64, Y: 32}, args...), "Launch", "block {64 32 1}")
		wantInvalid(t, echo.Launch(0, one, one, args[1:]...), "Launch", "takes 5 arguments, not 4")
		wantInvalid(t, echo.Launch(0, one, one, with(1, gpu.Int64(0))...), "Launch", "args[1] is int64, but the parameter is .u32")
		wantInvalid(t, echo.Launch(0, one, one, with(3, gpu.Int64(0))...), "Launch", "args[3] is int64, but the parameter is .f64")
		wantInvalid(t, echo.Launch(0, one, one, with(0, gpu.Arg{})...), "Launch", "args[0] is untyped")
		must(t, m.Close())
		wantInvalid(t, echo.Launch(0, one, one, args...), "Launch", "closed")
		wantInvalid(t, errorOf(m.Kernel("echo")), "Kernel", "closed")
	})
}
