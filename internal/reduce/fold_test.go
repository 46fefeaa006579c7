package reduce

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/gorun-hpc/gorun/internal/elem"
)

// reduction is an op and a type that it fits.
type reduction struct {
	t  elem.Type
	op elem.Op
}

func (r reduction) String() string { return fmt.Sprintf("%v/%v", r.t, r.op) }

func reductions() (all []reduction) {
	for _, t := range elem.Types() {
		for _, op := range elem.Ops() {
			if op.Fits(t) {
				all = append(all, reduction{t, op})
			}
		}
	}
	return all
}

// supported lists the instruction sets that this CPU and build can run.
func supported() []isa { return []isa{plain, avx2, avx512}[:widest+1] }

func forEachReduction(t *testing.T, test func(*testing.T, reduction, *rand.Rand)) {
	t.Logf("instruction sets: %v", supported())
	for i, r := range reductions() {
		t.Run(r.String(), func(t *testing.T) { test(t, r, rand.New(rand.NewPCG(1, uint64(i)))) })
	}
}

// guarded is a buffer with known bytes on either side.
type guarded struct{ before, data, after []byte }

var guard = bytes.Repeat([]byte{0xa5}, 256)

// newGuarded copies data to a random address that is aligned for t and no more.
func newGuarded(rng *rand.Rand, data []byte, t elem.Type) guarded {
	align := t.Align()
	lo := 64 + align*rng.IntN(64/align)
	hi := lo + len(data)
	all := slices.Concat(guard[:lo], data, guard)
	return guarded{all[:lo], all[lo:hi:hi], all[hi:]}
}

func (g guarded) intact() bool {
	return bytes.HasPrefix(guard, g.before) && bytes.Equal(guard, g.after)
}

const notInPlace = -1

// check folds the start of inputs with every instruction set, into a buffer of
// its own or into source inPlace, and expects want there and no other change.
func (r reduction) check(t *testing.T, rng *rand.Rand, inputs [][]byte, want []byte, inPlace int) {
	t.Helper()
	for _, s := range supported() {
		buffers, srcs := make([]guarded, len(inputs)), make([][]byte, len(inputs))
		for i, input := range inputs {
			buffers[i] = newGuarded(rng, input[:len(want)], r.t)
			srcs[i] = buffers[i].data
		}
		dst := newGuarded(rng, bytes.Repeat([]byte{0x5a}, len(want)), r.t)
		if inPlace != notInPlace {
			dst = buffers[inPlace]
		}

		s.fold(dst.data, srcs, r.t, r.op)

		err := compare(dst.data, want, r.t)
		if !dst.intact() {
			err = errors.New("wrote outside dst")
		}
		for i, b := range buffers {
			if i != inPlace && (!b.intact() || !bytes.HasPrefix(inputs[i], b.data)) {
				err = fmt.Errorf("changed source %d", i)
			}
		}
		if err != nil {
			t.Fatalf("%v, %d sources of %d bytes, in place of %d: %v", s, len(srcs), len(want), inPlace, err)
		}
	}
}

// compare demands equal bits, except that one NaN is as good as another.
func compare(got, want []byte, t elem.Type) error {
	t = scalarOf(t)
	size := t.Size()
	if bytes.Equal(got, want) {
		return nil
	}
	for at := 0; at < len(want); at += size {
		g, w := got[at:at+size], want[at:at+size]
		if bytes.Equal(g, w) || t.IsFloat() && math.IsNaN(getFloat(g, t)) && math.IsNaN(getFloat(w, t)) {
			continue
		}
		return fmt.Errorf("byte %d: got %#x, want %#x", at, getBits(g, size), getBits(w, size))
	}
	return nil
}

func TestLengthsAroundEveryBoundary(t *testing.T) {
	// Multiples of a vector up to two turns of the widest loop and its tails, and
	// then the block of the plain fold.
	boundaries := []int{0, shortBytes, 32, 64, 96, 128, 160, 192, 224, 256, 288, 320, 480, 512, 608, blockBytes, 2 * blockBytes}
	forEachReduction(t, func(t *testing.T, r reduction, rng *rand.Rand) {
		size := r.t.Size()
		for _, n := range []int{1, 2, 3, 5} {
			inputs := randomSources(rng, n, slices.Max(boundaries)+size, r.t)
			want := model(inputs, r.t, r.op)
			for _, boundary := range boundaries {
				for length := max(boundary-size, 0); length <= boundary+size; length += size {
					r.check(t, rng, inputs, want[:length], rng.IntN(n+1)+notInPlace)
				}
			}
		}
	})
}

func TestInPlaceOfEverySource(t *testing.T) {
	forEachReduction(t, func(t *testing.T, r reduction, rng *rand.Rand) {
		for n := 1; n <= 4; n++ {
			inputs := randomSources(rng, n, 512-r.t.Size(), r.t)
			want := model(inputs, r.t, r.op)
			for inPlace := notInPlace; inPlace < n; inPlace++ {
				r.check(t, rng, inputs, want, inPlace)
				r.check(t, rng, inputs, want[:r.t.Size()], inPlace)
			}
		}
	})
}

// Triples show what pairs cannot, such as an intermediate result that overflows
// 16 bits, or a NaN that a later source displaces.
func TestEveryPairAndTripleOfEdgeCases(t *testing.T) {
	forEachReduction(t, func(t *testing.T, r reduction, rng *rand.Rand) {
		if r.t.IsLoc() {
			return // random ones are edge cases
		}
		edges, size := edgeBits(scalarOf(r.t)), scalarOf(r.t).Size()
		for n, columns := 2, len(edges)*len(edges); n <= 3; n, columns = n+1, columns*len(edges) {
			inputs := make([][]byte, n)
			for i := range inputs {
				inputs[i] = make([]byte, max(columns*size, 256))
			}
			// Shuffled, so that complex numbers pair unlike parts.
			for column, digits := range rng.Perm(columns) {
				for _, input := range inputs {
					putBits(input[column*size:], size, edges[digits%len(edges)])
					digits /= len(edges)
				}
			}
			r.check(t, rng, inputs, model(inputs, r.t, r.op), notInPlace)
		}
	})
}

func TestEveryHalfPrecisionValue(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 0))
	every := make([]uint16, 1<<16)
	for i := range every {
		every[i] = uint16(i)
	}
	for _, r := range reductions() {
		if r.t.IsFloat() && r.t.Size() == 2 {
			inputs := append(randomSources(rng, 1, 2*len(every), r.t), elem.Bytes(every))
			t.Run(r.String(), func(t *testing.T) { r.check(t, rng, inputs, model(inputs, r.t, r.op), notInPlace) })
		}
	}
}

// Both shapes take several calls of a kernel.
func TestManySourcesAndLongBuffers(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 0))
	for _, r := range []reduction{{elem.TypeFloat64, elem.Sum}, {elem.TypeBFloat16, elem.Sum}, {elem.TypeUint64, elem.Prod}, {elem.TypeFloat16, elem.Avg}} {
		for _, shape := range []struct{ sources, bytes int }{{1024, 1144}, {2, 512<<10 + 120}} {
			inputs := randomSources(rng, shape.sources, shape.bytes, r.t)
			t.Run(r.String(), func(t *testing.T) { r.check(t, rng, inputs, model(inputs, r.t, r.op), shape.sources/2) })
		}
	}
}

func TestLongerSourcesAreCut(t *testing.T) {
	for _, n := range []int{1, 2, 3} {
		dst := []int32{0, 0, -1}
		src := elem.Bytes([]int32{1, 2, 3})
		Fold(elem.Bytes(dst[:2]), slices.Repeat([][]byte{src}, n), elem.TypeInt32, elem.Sum)
		if want := []int32{int32(n), int32(2 * n), -1}; !slices.Equal(dst, want) {
			t.Errorf("%d sources: got %v, want %v", n, dst, want)
		}
	}
}

func TestMisusePanicsBeforeWriting(t *testing.T) {
	src := bytes.Repeat([]byte{1}, 256)
	for _, c := range []struct {
		want  string
		bytes int
		srcs  [][]byte
		op    elem.Op
	}{
		{"source 2 has 252 bytes, want 256", 256, [][]byte{src, src, src[:252]}, elem.Sum},
		{"source 0 has 0 bytes, want 4", 4, [][]byte{nil}, elem.Sum},
		{"no sources", 256, nil, elem.Sum},
		{"Xor is not defined on float32", 256, [][]byte{src, src}, elem.Xor},
		{"254 bytes are not whole float32", 254, [][]byte{src, src}, elem.Sum},
	} {
		t.Run(c.want, func(t *testing.T) {
			dst := make([]byte, c.bytes)
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, c.want) {
					t.Errorf("panic: %s", got)
				}
				if slices.Max(dst) != 0 {
					t.Error("dst was written")
				}
			}()
			Fold(dst, c.srcs, elem.TypeFloat32, c.op)
		})
	}
}

// The buffers are locals, so one that escaped would count as an allocation.
func TestNothingAllocatesOrEscapes(t *testing.T) {
	for _, r := range reductions() {
		allocs := testing.AllocsPerRun(5, func() {
			var a, b [30]uint64
			x, y := elem.Bytes(a[:]), elem.Bytes(b[:])
			Fold(x, [][]byte{x, y}, r.t, r.op)
			Fold(x, [][]byte{x, y, y}, r.t, r.op)
		})
		if allocs != 0 {
			t.Errorf("%v: %v allocations", r, allocs)
		}
	}
}

func TestLocsGiveTheSameBitsInAnyOrderAndGrouping(t *testing.T) {
	forEachReduction(t, func(t *testing.T, r reduction, rng *rand.Rand) {
		if !r.t.IsLoc() {
			return
		}
		in := randomSources(rng, 3, 64<<10, r.t)
		want := model(in, r.t, r.op)
		r.check(t, rng, in, want, notInPlace)
		r.check(t, rng, [][]byte{in[1], in[2], in[0]}, want, notInPlace)
		Fold(in[1], [][]byte{in[2], in[1]}, r.t, r.op)
		r.check(t, rng, in[:2], want, notInPlace)
	})
}
