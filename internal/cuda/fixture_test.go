package cuda_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/cuda/cudatest"
)

const mib = 1 << 20

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantCode(t testing.TB, what string, err error, want cuda.Code) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("%s: got %v, want %v", what, err, want)
	}
}

func pattern(seed byte, size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(b) // never fails
	return b
}

// fixture is a driver with its first device open. What its helpers make is
// released when the test ends.
type fixture struct {
	cuda.Driver
	t testing.TB
	c cuda.Context
}

func open(t testing.TB, d cuda.Driver) fixture {
	t.Helper()
	c, err := d.RetainPrimary(0)
	must(t, err)
	return fixture{d, t, c}
}

// upload returns a new allocation that holds data. The test may free it early.
func (f fixture) upload(data []byte) cuda.Allocation {
	f.t.Helper()
	p, err := f.Alloc(f.c, len(data))
	must(f.t, err)
	must(f.t, f.Upload(f.c, p, data))
	a, ok := f.lookup(p)
	if !ok || a.Base != p || a.Size != len(data) {
		f.t.Fatalf("%d bytes at %#x look up as %+v, %v", len(data), p, a, ok)
	}
	f.t.Cleanup(func() {
		if now, _ := f.lookup(p); now == a {
			must(f.t, f.Free(f.c, p))
		}
	})
	return a
}

func (f fixture) lookup(p cuda.Ptr) (cuda.Allocation, bool) {
	f.t.Helper()
	a, ok, err := f.Lookup(p)
	must(f.t, err)
	return a, ok
}

func (f fixture) wantBytes(p cuda.Ptr, want []byte) {
	f.t.Helper()
	got := make([]byte, len(want))
	must(f.t, f.Download(f.c, got, p))
	if !bytes.Equal(got, want) {
		f.t.Errorf("the %d bytes at %#x are %.16x..., want %.16x...", len(want), p, got, want)
	}
}

func (f fixture) stream() cuda.Stream {
	f.t.Helper()
	s, err := f.NewStream(f.c)
	must(f.t, err)
	f.t.Cleanup(func() { must(f.t, f.DestroyStream(f.c, s)) })
	return s
}

func (f fixture) event() cuda.Event {
	f.t.Helper()
	e, err := f.NewEvent(f.c)
	must(f.t, err)
	f.t.Cleanup(func() { must(f.t, f.DestroyEvent(f.c, e)) })
	return e
}

func (f fixture) pinned(size int) []byte {
	f.t.Helper()
	b, err := f.AllocPinned(f.c, size)
	must(f.t, err)
	f.t.Cleanup(func() { must(f.t, f.FreePinned(f.c, b)) })
	return b
}

func (f fixture) module(ptx string) cuda.Module {
	f.t.Helper()
	m, err := f.LoadModule(f.c, ptx)
	must(f.t, err)
	f.t.Cleanup(func() { must(f.t, f.UnloadModule(f.c, m)) })
	return m
}

// dawdle holds s up.
func (f fixture) dawdle(s cuda.Stream) {
	f.t.Helper()
	d, err := cudatest.NewDawdler(f.Driver, f.c)
	must(f.t, err)
	f.t.Cleanup(func() { must(f.t, d.Close()) })
	must(f.t, d.Dawdle(s))
}

func (f fixture) device() *cuda.Device {
	f.t.Helper()
	d, err := cuda.Open(f.Driver, 0)
	must(f.t, err)
	return d
}

func (f fixture) foreign() cudatest.Foreign {
	f.t.Helper()
	foreign, err := cudatest.ForeignOf(f.Driver)
	must(f.t, err)
	return foreign
}

func (f fixture) inSecondContext() fixture {
	f.t.Helper()
	c, err := cudatest.SecondContext(f.device())
	must(f.t, err)
	return fixture{f.Driver, f.t, c}
}
