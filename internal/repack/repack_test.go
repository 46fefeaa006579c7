package repack

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/cuda/cudasim"
	"github.com/gorun-hpc/gorun/internal/cuda/cudasim/simkernels"
	"github.com/gorun-hpc/gorun/internal/cuda/cudatest"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/layout"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type rig struct {
	*testing.T
	cuda.Driver
	context cuda.Context
	kernel  *Kernel
}

func newRig(t *testing.T, driver cuda.Driver) rig {
	d, err := cuda.Open(driver, 0)
	must(t, err)
	r := rig{t, driver, d.Context(), New(d)}
	must(t, r.kernel.Load())
	t.Cleanup(func() { must(t, r.kernel.Close()) })
	return r
}

// place puts content in an allocation of its own, so that a memory checker sees any overrun.
func (r rig) place(content []byte, pinned bool) (p cuda.Ptr, readAndFree func() []byte) {
	if pinned {
		host, err := r.AllocPinned(r.context, len(content))
		must(r.T, err)
		copy(host, content)
		return cuda.Ptr(elem.AddressOf(host)), func() []byte {
			defer func() { must(r.T, r.FreePinned(r.context, host)) }()
			return bytes.Clone(host)
		}
	}
	p, err := r.Alloc(r.context, len(content))
	must(r.T, err)
	must(r.T, r.Upload(r.context, p, content))
	return p, func() []byte {
		got := make([]byte, len(content))
		must(r.T, errors.Join(r.Download(r.context, got, p), r.Free(r.context, p)))
		return got
	}
}

// An end is a side of a trial, which starts shift bytes into its allocation.
type end struct {
	layout.Layout
	shift  int
	pinned bool
}

// check compares a copy with the CPU's, and returns its width.
func (r rig) check(dst, src end) int {
	source, want, packed := make([]byte, src.shift+src.Span()), make([]byte, dst.shift+dst.Span()), make([]byte, src.Size)
	_, _ = rand.NewChaCha8([32]byte{byte(src.Size)}).Read(source)
	from, readSource := r.place(source, src.pinned)
	to, read := r.place(want, dst.pinned)
	a, b := Side{to + cuda.Ptr(dst.shift), dst.Layout}, Side{from + cuda.Ptr(src.shift), src.Layout}
	must(r.T, errors.Join(r.kernel.Copy(0, a, b), r.SyncStream(r.context, 0)))
	src.Pack(packed, source[src.shift:])
	dst.Unpack(want[dst.shift:], packed)
	if !bytes.Equal(read(), want) || !bytes.Equal(readSource(), source) {
		r.Fatalf("a copy from %+v to %+v went wrong", src, dst)
	}
	return widthOf(a, b)
}

func TestCopiesBetweenRandomLayouts(t *testing.T) {
	cudatest.Each(t, func(t *testing.T, driver cuda.Driver) {
		r, random, widths := newRig(t, driver), rand.New(rand.NewPCG(3, 3)), map[int]int{}
		for range 400 {
			// Now and then a single number spoils the alignment that all the others have.
			unit := 2 << random.IntN(5)
			number := func(n int) int {
				if random.IntN(16) == 0 {
					return unit*random.IntN(n) + unit/2
				}
				return unit * (1 + random.IntN(n))
			}
			size := number(300)
			randomEnd := func() end {
				run, rows, skip := number(5), 1+random.IntN(5), number(20)
				stride := run + number(3)
				l := layout.New(run, rows, stride, 1+(skip+size)/run/rows, rows*stride+number(3)).Sub(skip, skip+size)
				if random.IntN(4) == 0 {
					l = layout.Plain(size)
				}
				return end{l, number(3), random.IntN(16) == 0}
			}
			widths[r.check(randomEnd(), randomEnd())]++
		}
		for width := 1; width <= maxWidth; width *= 2 {
			if widths[width] < 20 {
				t.Errorf("widths were used this often: %v", widths)
			}
		}
	}, simkernels.Define)
}

func TestMoreUnitsThanThreads(t *testing.T) {
	const run, rows = 1001, maxBlocks*blockThreads/1001 + 2
	newRig(t, cudatest.Real(t)).check(end{Layout: layout.Plain(run * rows)}, end{Layout: layout.New(run, rows, run+2, 1, 0)})
}

func TestOffsetsPast32Bits(t *testing.T) {
	const far = 1<<32 + 16
	r, want := newRig(t, cudatest.Real(t)), []byte("near  far!")
	p, err := r.Alloc(r.context, far+5)
	must(t, err)
	from, free := r.place(want, false)
	got := make([]byte, len(want))
	must(t, errors.Join(r.kernel.Copy(0, Side{p, layout.New(5, 2, far, 1, 0)}, Side{from, layout.Plain(10)}),
		r.Download(r.context, got[:5], p), r.Download(r.context, got[5:], p+far), r.Free(r.context, p)))
	if free(); !bytes.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// balky fails to find a function once.
type balky struct {
	*cudasim.Process
	failed bool
}

func (b *balky) Function(c cuda.Context, m cuda.Module, name string) (cuda.Function, error) {
	if !b.failed {
		b.failed = true
		return 0, cuda.ErrOutOfMemory
	}
	return b.Process.Function(c, m, name)
}

func TestAFailedLoadIsReportedAndCanBeRepeated(t *testing.T) {
	driver := &balky{Process: cudatest.Machine(t, cudasim.Options{}).NewProcess()}
	d, err := cuda.Open(driver, 0)
	must(t, err)
	k := New(d)
	for _, err := range []error{k.Load(), k.Copy(0, Side{}, Side{})} {
		if !errors.Is(err, cuda.ErrOutOfMemory) || k.Loaded() {
			t.Errorf("got %v, and Loaded is %t", err, k.Loaded())
		}
	}
	must(t, errors.Join(k.Load(), k.Load()))
	loaded := driver.Live().Modules
	must(t, errors.Join(k.Close(), k.Close()))
	if left := driver.Live().Modules; loaded != 1 || left != 0 {
		t.Errorf("%d modules were loaded, and %d are left", loaded, left)
	}
}
