package cuda_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/cuda/cudatest"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/errs"
)

// each holds the simulated driver and the real one to the same test.
func each(t *testing.T, test func(*testing.T, fixture)) {
	cudatest.Each(t, func(t *testing.T, d cuda.Driver) { test(t, open(t, d)) }, cudatest.DefineEcho, cudatest.DefineDawdle)
}

func TestDevices(t *testing.T) {
	each(t, func(t *testing.T, f fixture) {
		d, err := cuda.Open(f.Driver, 0)
		must(t, err)
		if d.Name() == "" || d.UUID() == (cuda.UUID{}) || d.Context() != f.c {
			t.Errorf("opened %q, %x in context %#x; the primary context is %#x", d.Name(), d.UUID(), d.Context(), f.c)
		}
		count, err := f.DeviceCount()
		must(t, err)
		_, _, err = f.Identify(count)
		wantCode(t, "Identify past the last device", err, cuda.ErrInvalidDevice)
		if _, err := cuda.Open(f.Driver, count); !errors.Is(err, errs.ErrInvalid) {
			t.Errorf("Open past the last device: got %v, want ErrInvalid", err)
		}
	})
}

func TestLookup(t *testing.T) {
	each(t, func(t *testing.T, f fixture) {
		var ids []cuda.BufferID
		for _, size := range []int{1, 256, 256, 1000, 3*mib + 1} {
			f.upload(pattern(0, size)) // a neighbour, which keeps a shared block alive
			a := f.upload(pattern(0, size))
			if !a.Exportable || a.Context != f.c || a.Ordinal != 0 || slices.Contains(ids, a.ID) {
				t.Errorf("got %+v in context %#x after the ids %v", a, f.c, ids)
			}
			ids = append(ids, a.ID)
			if last, _ := f.lookup(a.Base + cuda.Ptr(size-1)); last != a {
				t.Errorf("the last byte of %+v is in %+v", a, last)
			}
			must(t, f.Free(f.c, a.Base))
			if dead, ok := f.lookup(a.Base); ok {
				t.Errorf("freed memory is in %+v", dead)
			}
		}
		for name, host := range map[string][]byte{"nil": nil, "Go": make([]byte, mib), "pinned": f.pinned(64)} {
			if a, ok := f.lookup(cuda.Ptr(elem.AddressOf(host))); ok {
				t.Errorf("%s memory is in %+v", name, a)
			}
		}
	})
}

func TestAllocationErrors(t *testing.T) {
	each(t, func(t *testing.T, f fixture) {
		_, total, err := f.MemInfo(f.c)
		must(t, err)
		_, err = f.Alloc(f.c, 2*int(total))
		if !errors.Is(err, cuda.ErrOutOfMemory) || !strings.Contains(err.Error(), "cuMemAlloc") {
			t.Errorf("got %v, want ErrOutOfMemory from cuMemAlloc", err)
		}
		_, err = f.Alloc(f.c, 0)
		wantCode(t, "Alloc of nothing", err, cuda.ErrInvalidValue)
		must(t, f.Free(f.c, 0))
		f.pinned(0)

		a := f.upload(pattern(1, 4096))
		wantCode(t, "Free inside an allocation", f.Free(f.c, a.Base+512), cuda.ErrInvalidValue)
		must(t, f.Free(f.c, a.Base))
		wantCode(t, "second Free", f.Free(f.c, a.Base), cuda.ErrInvalidValue)
	})
}

func TestStreamRunsInOrder(t *testing.T) {
	each(t, func(t *testing.T, f fixture) {
		const size = mib + 3
		a, b := f.upload(make([]byte, size)).Base, f.upload(make([]byte, size)).Base
		in, out, s, e := f.pinned(size), f.pinned(size), f.stream(), f.event()
		if done, err := f.EventDone(f.c, e); !done || err != nil {
			t.Errorf("an event that was never recorded reports %v, %v", done, err)
		}
		copy(in, pattern(2, size))
		must(t, f.CopyFromPinned(f.c, a, in, s))
		must(t, f.Fill(f.c, a+5, 7, 3, s))
		must(t, f.Copy(f.c, b+1, a+2, size-2, s))
		must(t, f.CopyToPinned(f.c, out[1:], b+1, s))
		must(t, f.RecordEvent(f.c, e, s))
		for done := false; !done; {
			var err error
			done, err = f.EventDone(f.c, e)
			must(t, err)
		}
		want := slices.Concat(in[2:5], []byte{7, 7, 7}, in[8:], []byte{0})
		if !bytes.Equal(out[1:], want) {
			t.Errorf("got %.16x..., want %.16x...", out[1:], want)
		}

		must(t, f.Fill(f.c, b, 9, size, s))
		for idle := false; !idle; {
			var err error
			idle, err = f.StreamIdle(f.c, s)
			must(t, err)
		}
		f.wantBytes(b, bytes.Repeat([]byte{9}, size))
	})
}

func TestWaitEvent(t *testing.T) {
	each(t, func(t *testing.T, f fixture) {
		other := f.inSecondContext()
		for _, pair := range [][2]fixture{{f, f}, {f, other}, {other, f}} {
			first, second := pair[0], pair[1]
			p, out := first.upload([]byte{0}).Base, second.pinned(1)
			early, late, idle := first.stream(), second.stream(), first.stream()
			e, err := first.NewEvent(first.c)
			must(t, err)
			must(t, second.WaitEvent(second.c, late, e)) // never recorded, so it holds nothing back
			must(t, second.SyncStream(second.c, late))

			first.dawdle(early)
			must(t, first.Fill(first.c, p, 7, 1, early))
			must(t, first.RecordEvent(first.c, e, early))
			must(t, second.WaitEvent(second.c, late, e))
			// Neither of these changes what is waited for.
			must(t, first.RecordEvent(first.c, e, idle))
			must(t, first.DestroyEvent(first.c, e))
			must(t, second.CopyToPinned(second.c, out, p, late))
			must(t, second.SyncStream(second.c, late))
			if out[0] != 7 {
				t.Errorf("a stream of context %#x overtook one of %#x", second.c, first.c)
			}
		}
	})
}

func TestUploadAndDownloadFollowTheLegacyStream(t *testing.T) {
	each(t, func(t *testing.T, f fixture) {
		p := f.upload(make([]byte, mib)).Base
		must(t, f.Fill(f.c, p, 1, mib, 0))
		must(t, f.Upload(f.c, p, []byte{2, 2}))
		must(t, f.Fill(f.c, p, 3, 1, 0))
		f.wantBytes(p, []byte{3, 2, 1})
	})
}

func TestEmptyCopies(t *testing.T) {
	each(t, func(t *testing.T, f fixture) {
		must(t, errors.Join(f.Copy(f.c, 0, 0, 0, 0), f.Fill(f.c, 0, 1, 0, 0), f.Upload(f.c, 0, nil),
			f.Download(f.c, nil, 0), f.CopyToPinned(f.c, nil, 0, 0), f.CopyFromPinned(f.c, 0, nil, 0)))
	})
}

func encode[T any](t testing.TB, v T) []byte {
	b, err := binary.Append(nil, binary.LittleEndian, v)
	must(t, err)
	return b
}

func TestLaunch(t *testing.T) {
	each(t, func(t *testing.T, f fixture) {
		m, s := f.module(cudatest.EchoPTX), f.stream()
		_, err := f.Function(f.c, m, "ech")
		wantCode(t, "Function with a wrong name", err, cuda.ErrNotFound)
		echo, err := f.Function(f.c, m, "echo")
		must(t, err)

		want := encode(t, cudatest.Echo{I32: -1, I64: 2 << 40, F64: 3.5, F32: 4.5, Grid: [3]int32{2, 3, 4}, Block: [3]int32{5, 6, 7}})
		out := f.upload(make([]byte, len(want))).Base
		params := encode(t, cudatest.EchoParams{Out: uint64(out), I32: -1, I64: 2 << 40, F64: 3.5, F32: 4.5})
		grid, block := cuda.Dim{X: 2, Y: 3, Z: 4}, cuda.Dim{X: 5, Y: 6, Z: 7}
		wantCode(t, "an empty grid", f.Launch(f.c, echo, cuda.Dim{X: 1}, block, s, params), cuda.ErrInvalidValue)
		wantCode(t, "a large block", f.Launch(f.c, echo, grid, cuda.Dim{X: 33, Y: 32, Z: 1}, s, params), cuda.ErrInvalidValue)
		must(t, f.Launch(f.c, echo, grid, block, s, params))
		clear(params) // the launch has its own copy
		must(t, f.SyncStream(f.c, s))
		f.wantBytes(out, want)
	})
}

func TestCompileErrorHasTheLog(t *testing.T) {
	f := open(t, cudatest.Real(t))
	_, err := f.LoadModule(f.c, strings.Replace(cudatest.EchoPTX, "ret;", "frobnicate;", 1))
	if !errors.Is(err, cuda.ErrInvalidPTX) || !strings.Contains(err.Error(), "frobnicate") {
		t.Errorf("got %v, want ErrInvalidPTX that quotes the bad instruction", err)
	}
}

// hotCalls returns the calls that a transport makes for each message.
func hotCalls(f fixture) map[string]func() error {
	p, s, e := f.upload(make([]byte, 128)).Base, f.stream(), f.event()
	echo, err := f.Function(f.c, f.module(cudatest.EchoPTX), "echo")
	must(f.t, err)
	f.t.Cleanup(func() { must(f.t, f.SyncStream(f.c, s)) })
	params, one := encode(f.t, cudatest.EchoParams{Out: uint64(p)}), cuda.Dim{X: 1, Y: 1, Z: 1}
	return map[string]func() error{
		"Lookup":        func() error { _, _, err := f.Lookup(p); return err },
		"Locate":        func() error { _, err := cuda.Locate(f.Driver, p, 128); return err },
		"StreamContext": func() error { _, err := f.StreamContext(f.c, s); return err },
		"StreamIdle":    func() error { _, err := f.StreamIdle(f.c, s); return err },
		"EventDone":     func() error { _, err := f.EventDone(f.c, e); return err },
		"RecordEvent":   func() error { return f.RecordEvent(f.c, e, s) },
		"Copy":          func() error { return f.Copy(f.c, p, p+64, 64, s) },
		"Launch":        func() error { return f.Launch(f.c, echo, one, one, s, params) },
	}
}

func TestHotCallsDoNotAllocate(t *testing.T) {
	for name, call := range hotCalls(open(t, cudatest.Real(t))) {
		if n := testing.AllocsPerRun(100, func() { must(t, call()) }); n != 0 {
			t.Errorf("%s allocates %v times", name, n)
		}
	}
}

func BenchmarkHotCalls(b *testing.B) {
	for name, call := range hotCalls(open(b, cudatest.Real(b))) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if err := call(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
