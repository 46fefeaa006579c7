package kernels

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/cuda/cudasim/simkernels"
	"github.com/gorun-hpc/gorun/internal/cuda/cudatest"
	"github.com/gorun-hpc/gorun/internal/cuda/ptx"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/errs"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func load(t testing.TB, driver cuda.Driver) *Set {
	t.Helper()
	d, err := cuda.Open(driver, 0)
	must(t, err)
	s, err := Load(d)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func alloc(t testing.TB, s *Set, bytes int) cuda.Ptr {
	t.Helper()
	p, err := s.driver.Alloc(s.context, bytes)
	must(t, err)
	t.Cleanup(func() { must(t, s.driver.Free(s.context, p)) })
	return p
}

func eachPair(f func(elem.Type, elem.Op)) {
	for _, t := range elem.Types() {
		for _, op := range elem.Ops() {
			if op.Fits(t) {
				f(t, op)
			}
		}
	}
}

// trial is one Reduce or Scan, among buffers that are named by their index in shifts.
type trial struct {
	t          elem.Type
	op         elem.Op
	count      int
	shifts     []int // of each buffer from a pack boundary, in bytes
	dsts, srcs []int
	scans      bool
	contents   [][]byte // of the first buffers; the others are random
}

// check lays the buffers out in one allocation, with guard bytes around each,
// and compares all of it with the model.
func (c trial) check(t *testing.T, s *Set, rng *rand.Rand) {
	t.Helper()
	const guard = 2 * packBytes
	size := c.count * c.t.Size()
	stride := size/packBytes*packBytes + 2*guard
	start := func(buffer int) int { return guard + buffer*stride + c.shifts[buffer] }
	want := bytes.Repeat([]byte{0x3b}, guard+len(c.shifts)*stride)
	for buffer := range c.shifts {
		if buffer < len(c.contents) {
			copy(want[start(buffer):], c.contents[buffer])
		} else {
			copy(want[start(buffer):], randomElements(rng, c.t, c.count))
		}
	}
	base := alloc(t, s, len(want))
	must(t, s.driver.Upload(s.context, base, want))

	var dsts, srcs []cuda.Ptr
	var inputs [][]byte
	for _, buffer := range c.srcs {
		srcs = append(srcs, base+cuda.Ptr(start(buffer)))
		inputs = append(inputs, slices.Clone(want[start(buffer):][:size]))
	}
	result, launch := modelFold(c.t, c.op, inputs), s.Reduce
	for i, buffer := range c.dsts {
		if c.scans {
			result, launch = modelFold(c.t, c.op, inputs[:i+1]), s.Scan
		}
		dsts = append(dsts, base+cuda.Ptr(start(buffer)))
		copy(want[start(buffer):], result)
	}

	must(t, launch(0, c.t, c.op, dsts, srcs, c.count))
	got := make([]byte, len(want))
	must(t, s.driver.Download(s.context, got, base))
	if at := firstDifference(c.t, got, want); at >= 0 {
		n := c.t.Component().Size()
		c.contents = nil
		t.Fatalf("%+v: at byte %d got %x, want %x", c, at, got[at:][:n], want[at:][:n])
	}
}

func TestReduceMatchesModel(t *testing.T) {
	cudatest.Each(t, func(t *testing.T, d cuda.Driver) {
		s := load(t, d)
		eachPair(func(typ elem.Type, op elem.Op) {
			t.Run(fmt.Sprint(op, "/", typ), func(t *testing.T) {
				rng := rand.New(rand.NewPCG(uint64(typ), uint64(op)))
				unit := typ.Align()
				shift := func() int { return rng.IntN(packBytes/unit) * unit }
				last := packBytes - unit
				for _, count := range []int{0, 1, 2, 17, blockThreads*packBytes/typ.Size() + 19} {
					for _, c := range []trial{
						{shifts: []int{0, 0, 0}, dsts: []int{2}, srcs: []int{0, 1}},
						{shifts: []int{unit, unit, unit}, dsts: []int{0, 1, 2}, srcs: []int{0, 1, 2}},
						{shifts: []int{last, last}, dsts: []int{1}, srcs: []int{0}},
						{shifts: []int{0, 0, unit}, dsts: []int{2, 1}, srcs: []int{0, 1}},
						{shifts: []int{shift(), shift(), shift(), shift()}, dsts: []int{2}, srcs: []int{3, 1, 2, 0}},
						{shifts: []int{unit, unit, unit}, dsts: []int{0, 1, 2}, srcs: []int{0, 1, 2}, scans: true},
						{shifts: []int{0, 0, 0, shift()}, dsts: []int{1, 2, 3}, srcs: []int{0, 1, 2}, scans: true},
					} {
						c.t, c.op, c.count = typ, op, count
						c.check(t, s, rng)
					}
				}
			})
		})
	}, simkernels.Define)
}

// The edge cases are zeros, subnormals, infinities, NaNs, and what overflows or
// underflows. A Scan of three gives the fold of every pair too.
func TestEveryPairAndTripleOfEdgeCases(t *testing.T) {
	cudatest.Each(t, func(t *testing.T, d cuda.Driver) {
		s := load(t, d)
		eachPair(func(typ elem.Type, op elem.Op) {
			t.Run(fmt.Sprint(op, "/", typ), func(t *testing.T) {
				rng := rand.New(rand.NewPCG(uint64(typ), uint64(op)))
				edges, contents := edgeElements(typ), make([][]byte, 3)
				columns := len(edges) * len(edges) * len(edges)
				if typ.IsLoc() {
					columns /= len(edges) // they round nothing, so pairs will do
				}
				// Shuffled, so that complex numbers pair unlike parts.
				for _, digits := range rng.Perm(columns) {
					for i := range contents {
						contents[i] = append(contents[i], edges[digits%len(edges)]...)
						digits /= len(edges)
					}
				}
				for _, shift := range []int{0, typ.Align() % packBytes} { // in packs, and singly
					trial{
						t: typ, op: op, count: typ.Count(len(contents[0])), contents: contents,
						shifts: []int{0, shift, 0, 0}, dsts: []int{1, 2, 3}, srcs: []int{0, 1, 2}, scans: true,
					}.check(t, s, rng)
				}
			})
		})
	}, simkernels.Define)
}

func TestReduceMostBuffers(t *testing.T) {
	cudatest.Each(t, func(t *testing.T, d cuda.Driver) {
		rng := rand.New(rand.NewPCG(1, 2))
		order := rng.Perm(2 * MaxBuffers)
		s := load(t, d)
		c := trial{t: elem.TypeInt32, op: elem.Sum, count: 301, shifts: make([]int, len(order)), dsts: order[:MaxBuffers], srcs: order[MaxBuffers:]}
		c.check(t, s, rng)
		c.scans = true
		c.check(t, s, rng)
		c.t, c.op = elem.TypeFloat32, elem.Avg // by every divisor
		c.check(t, s, rng)
	}, simkernels.Define)
}

// More than 2³² elements need 64-bit indices, and make every thread loop.
func TestReduceBeyond32Bits(t *testing.T) {
	d := cudatest.Real(t)
	s := load(t, d)
	const count = 1<<32 + 4099
	free, _, err := d.MemInfo(s.context)
	must(t, err)
	if free < 3*count {
		t.Skipf("the GPU has %d bytes free, and the test needs %d", free, 3*count)
	}
	a, b := alloc(t, s, count+1), alloc(t, s, count+1)
	must(t, d.Fill(s.context, a, 1, count+1, 0))
	must(t, d.Fill(s.context, b, 2, count+1, 0))
	must(t, s.Reduce(0, elem.TypeUint8, elem.Sum, []cuda.Ptr{a}, []cuda.Ptr{a, b}, count))     // in packs
	must(t, s.Reduce(0, elem.TypeUint8, elem.Sum, []cuda.Ptr{a}, []cuda.Ptr{a, b + 1}, count)) // singly

	got := make([]byte, 8192)
	for _, at := range []int{0, 1<<31 - 4096, count + 1 - len(got)} {
		must(t, d.Download(s.context, got, a+cuda.Ptr(at)))
		want := bytes.Repeat([]byte{1 + 2 + 2}, len(got))
		if at+len(got) > count {
			want[len(want)-1] = 1
		}
		if i := firstDifference(elem.TypeUint8, got, want); i >= 0 {
			t.Errorf("element %d is %d, want %d", at+i, got[i], want[i])
		}
	}
}

func TestReduceFromManyGoroutines(t *testing.T) {
	cudatest.Each(t, func(t *testing.T, d cuda.Driver) {
		s := load(t, d)
		const workers, rounds = 8, 20
		values := []uint64{1, 2, 3, 4, 5, 6, 7, workers}
		base := alloc(t, s, 8*workers)
		must(t, d.Upload(s.context, base, elem.Bytes(values)))
		var group sync.WaitGroup
		for i := range workers {
			group.Go(func() {
				p := base + cuda.Ptr(8*i)
				for range rounds {
					if err := s.Reduce(0, elem.TypeUint64, elem.Sum, []cuda.Ptr{p}, []cuda.Ptr{p, p}, 1); err != nil {
						t.Error(err)
					}
				}
			})
		}
		group.Wait()
		must(t, d.Download(s.context, elem.Bytes(values), base))
		for i, got := range values {
			if want := uint64(i+1) << rounds; got != want {
				t.Errorf("element %d is %d, want %d", i, got, want)
			}
		}
	}, simkernels.Define)
}

func TestReduceRefusesBadInput(t *testing.T) {
	cudatest.Each(t, func(t *testing.T, d cuda.Driver) {
		s := load(t, d)
		p := alloc(t, s, 64)
		one, tooMany := []cuda.Ptr{p}, slices.Repeat([]cuda.Ptr{p}, MaxBuffers+1)
		for want, err := range map[string]error{
			"Xor is not defined on float32": s.Reduce(0, elem.TypeFloat32, elem.Xor, one, one, 1),
			"0 sources":                     s.Reduce(0, elem.TypeInt8, elem.Sum, one, nil, 1),
			"65 destinations":               s.Reduce(0, elem.TypeInt8, elem.Sum, tooMany, one, 1),
			"takes one for each":            s.Scan(0, elem.TypeInt8, elem.Sum, one, tooMany[:2], 1),
			"not aligned for Loc[int32]":    s.Reduce(0, elem.TypeLocInt32, elem.MinLoc, one, []cuda.Ptr{p + 4}, 1),
			"count is -1":                   s.Reduce(0, elem.TypeInt8, elem.Sum, one, one, -1),
			"not aligned for complex128":    s.Reduce(0, elem.TypeComplex128, elem.Sum, one, []cuda.Ptr{p + 4}, 1),
		} {
			if !errors.Is(err, errs.ErrInvalid) || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want ErrInvalid saying %q", err, want)
			}
		}
		must(t, s.Close())
		if err := s.Reduce(0, elem.TypeInt8, elem.Sum, one, one, 1); !errors.Is(err, errClosed) {
			t.Errorf("after Close got %v, want %v", err, errClosed)
		}
	})
}

func TestReduceDoesNotAllocate(t *testing.T) {
	d := cudatest.Real(t)
	s := load(t, d)
	p := alloc(t, s, 64)
	allocations := testing.AllocsPerRun(100, func() {
		must(t, s.Reduce(0, elem.TypeFloat32, elem.Sum, []cuda.Ptr{p}, []cuda.Ptr{p, p}, 16))
	})
	must(t, d.SyncStream(s.context, 0))
	if allocations != 0 {
		t.Errorf("Reduce allocates %v times", allocations)
	}
}

func TestJobUsesPacksWhenPointersAgree(t *testing.T) {
	for _, c := range []struct {
		t           elem.Type
		dst, src    cuda.Ptr
		head, packs int
	}{
		{elem.TypeFloat32, 32, 64, 0, 25},
		{elem.TypeFloat32, 36, 68, 3, 24},
		{elem.TypeFloat32, 36, 64, 0, 0},
		{elem.TypeComplex64, 40, 72, 1, 49},
		{elem.TypeComplex64, 36, 68, 0, 0}, // no element starts on a boundary
	} {
		j, err := newJob(c.t, elem.Prod, []cuda.Ptr{c.dst}, []cuda.Ptr{c.src}, 100)
		must(t, err)
		if j.head != c.head || j.packs != c.packs {
			t.Errorf("%+v: got a head of %d and %d packs", c, j.head, j.packs)
		}
	}
}

// The twins cannot notice a mistake in the PTX, so check what text can show.
func TestPTX(t *testing.T) {
	entries := ptx.Entries(reducePTX)
	unused := maps.Clone(entries)
	eachPair(func(typ elem.Type, op elem.Op) {
		name := kernelFor(typ, op).String()
		if size := entries[name].Size(); size != jobBytes {
			t.Errorf("%s takes %d bytes, want %d", name, size, jobBytes)
		}
		delete(unused, name)
	})
	for name := range unused {
		t.Errorf("nothing launches %s", name)
	}
	if !strings.Contains(reducePTX, ".version 8.2\n.target sm_75\n") {
		t.Error("the PTX is not from CUDA 12.2 for compute_75")
	}
	// The driver may fuse arithmetic that names no rounding mode.
	for _, banned := range []string{"fma.", ".ftz", "mul.f32", "mul.f64", "div.approx", "div.full", "rcp.", ".local", ".file"} {
		if strings.Contains(reducePTX, banned) {
			t.Errorf("the PTX contains %q", banned)
		}
	}
}
