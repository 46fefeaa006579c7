package cuda_test

import (
	"errors"
	"math"
	"strings"
	"testing"

	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/cuda/cudasim"
	"github.com/gorun-hpc/gorun/internal/cuda/cudatest"
	"github.com/gorun-hpc/gorun/internal/errs"
)

const granule = cudatest.Granule

func (f fixture) wantRefused(p cuda.Ptr, bytes int, reason string) {
	f.t.Helper()
	if _, err := cuda.Locate(f.Driver, p, bytes); !errors.Is(err, errs.ErrInvalid) || !strings.Contains(err.Error(), reason) {
		f.t.Errorf("%d bytes at %#x: got %v, want ErrInvalid saying %q", bytes, p, err, reason)
	}
}

func TestLookupOfForeignMemory(t *testing.T) {
	each(t, func(t *testing.T, f fixture) {
		const size = 1000
		for kind, want := range map[cudatest.Kind]cuda.Allocation{
			cudatest.Pool:         {},
			cudatest.Managed:      {Context: f.c},
			cudatest.OtherContext: {Context: f.inSecondContext().c, Exportable: true},
		} {
			p, free, err := cudatest.Alloc(f.device(), kind, size)
			must(t, err)
			got, _ := f.lookup(p + size - 1)
			want.Base, want.Size, want.BackedEnd, want.ID = p, size, p+size, got.ID
			if got != want || got.ID == 0 {
				t.Errorf("%s memory is in %+v, want %+v", kind, got, want)
			}
			f.wantRefused(p+1, size, "ends after 999")
			must(t, free())
			f.wantRefused(p, 1, "no device memory")
		}
	})
}

func TestLocateWalksThePiecesOfAReservation(t *testing.T) {
	each(t, func(t *testing.T, f fixture) {
		foreign := f.foreign()
		p, err := foreign.Reserve(f.c, 5*granule)
		must(t, err)
		t.Cleanup(func() { must(t, foreign.Unreserve(f.c, p, 5*granule)) })
		for _, i := range []cuda.Ptr{0, 1, 2, 4} {
			must(t, foreign.Map(f.c, p+i*granule, granule))
			t.Cleanup(func() { must(t, foreign.Unmap(f.c, p+i*granule, granule)) })
		}
		got, err := cuda.Locate(f.Driver, p+1, 3*granule-1)
		must(t, err)
		if want := (cuda.Allocation{Base: p, Size: 5 * granule, ID: got.ID, Reserved: true, BackedEnd: p + granule}); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
		f.wantRefused(p, 3*granule+1, "only the first 6291456 are mapped")
		f.wantRefused(p+3*granule-1, granule+2, "only the first 1 are mapped")
		f.wantRefused(p+3*granule, 1, "no device memory")
		f.wantRefused(p+4*granule, granule+1, "ends after 2097152")
		f.wantRefused(p, math.MaxInt, "do not fit")

		data := pattern(1, granule+2)
		must(t, f.Upload(f.c, p+granule-1, data))
		f.wantBytes(p+granule-1, data)
	})
}

func TestLocateRefusesPiecesOnTwoDevices(t *testing.T) {
	process := cudatest.Machine(t, cudasim.Options{Devices: 2}).NewProcess()
	f := open(t, process)
	second, err := f.RetainPrimary(1)
	must(t, err)
	p, err := process.Reserve(f.c, 2*granule)
	must(t, err)
	must(t, errors.Join(process.Map(f.c, p, granule), process.Map(second, p+granule, granule)))
	f.wantRefused(p, granule+1, "partly on GPU 0 and partly on GPU 1")
}

func TestPoolMemoryIsFoundBeforeItsStreamAllocatesIt(t *testing.T) {
	each(t, func(t *testing.T, f fixture) {
		const size = 40 * mib // more than a pool takes at a time
		s := f.stream()
		f.dawdle(s)
		p, err := f.foreign().AllocAsync(f.c, size, s)
		must(t, err)
		_, err = cuda.Locate(f.Driver, p, size)
		must(t, errors.Join(err, f.SyncStream(f.c, s), f.Free(f.c, p)))
	})
}

func TestStreamContext(t *testing.T) {
	each(t, func(t *testing.T, f fixture) {
		d, other := f.device(), f.inSecondContext()
		for _, owner := range []cuda.Context{f.c, other.c} {
			for s, want := range map[cuda.Stream]cuda.Context{0: owner, cuda.LegacyStream: owner, f.stream(): f.c, other.stream(): other.c} {
				for _, ask := range []func(cuda.Context, cuda.Stream) (cuda.Context, error){f.StreamContext, d.StreamContext} {
					if got, err := ask(owner, s); got != want || err != nil {
						t.Errorf("stream %#x, asked in %#x: got %#x, %v; want %#x", s, owner, got, err, want)
					}
				}
			}
		}
		if _, err := d.StreamContext(f.c, cuda.PerThreadStream); !errors.Is(err, errs.ErrInvalid) {
			t.Errorf("the per-thread stream: got %v, want ErrInvalid", err)
		}
	})
}

func TestKernelsReachAnotherContextOfTheirDevice(t *testing.T) {
	each(t, func(t *testing.T, f fixture) {
		echo, err := f.Function(f.c, f.module(cudatest.EchoPTX), "echo")
		must(t, err)
		want, one := encode(t, cudatest.Echo{I32: 9, Grid: [3]int32{1, 1, 1}, Block: [3]int32{1, 1, 1}}), cuda.Dim{X: 1, Y: 1, Z: 1}
		out := f.inSecondContext().upload(make([]byte, len(want))).Base
		must(t, f.Launch(f.c, echo, one, one, 0, encode(t, cudatest.EchoParams{Out: uint64(out), I32: 9})))
		f.wantBytes(out, want)
	})
}

func TestMemoryEndsWithItsContext(t *testing.T) {
	each(t, func(t *testing.T, f fixture) {
		c, err := f.foreign().NewContext(0)
		must(t, err)
		a := fixture{f.Driver, t, c}.upload(pattern(1, 64))
		must(t, f.foreign().DestroyContext(c))
		if dead, ok := f.lookup(a.Base); ok {
			t.Errorf("it is still in %+v", dead)
		}
	})
}
