package collective

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gorun-hpc/gorun/gpu"
)

// A picked is a Buffer with its model: the index of each of its elements in the array.
type picked struct {
	Buffer
	indices []int
	how     string
}

func (p picked) cut(lo, hi int) picked {
	return picked{p.Sub(lo, hi), p.indices[lo:hi], fmt.Sprintf("%s.Sub(%d, %d)", p.how, lo, hi)}
}

func randomRange(random *rand.Rand, n int) (lo, hi int) {
	if random.IntN(3) == 0 {
		return 0, n
	}
	lo = random.IntN(n + 1)
	return lo, min(n, lo+1+random.IntN(n+1))
}

// pickAtRandom takes its dimensions from few values, so that two picks often share strides.
func pickAtRandom(random *rand.Rand, array Buffer) picked {
	p := picked{Buffer: array, how: "array"}
	for i := range array.Len() {
		p.indices = append(p.indices, i)
	}
	p = p.cut(random.IntN(3)*random.IntN(9), array.Len())
	var indices []int
	dims := [3]int{1 + random.IntN(6), 1 + random.IntN(5), 1 + random.IntN(5)}
	var lo, hi [3]int
	switch random.IntN(4) {
	case 0:
		blocks, blockLen := random.IntN(20), random.IntN(5)
		stride := blockLen + random.IntN(4)
		dims, hi = [3]int{1, blocks, stride}, [3]int{1, blocks, blockLen}
		p.Buffer, p.how = p.Strided(blocks, blockLen, stride), fmt.Sprintf("%s.Strided(%d, %d, %d)", p.how, blocks, blockLen, stride)
	case 1:
		axis := random.IntN(3)
		hi, lo[axis] = dims, random.IntN(dims[axis])
		hi[axis] = lo[axis] + 1
		p.Buffer, p.how = p.Sub(0, dims[0]*dims[1]*dims[2]).Face(dims, axis, lo[axis]), fmt.Sprintf("%s.Face(%v, %d, %d)", p.how, dims, axis, lo[axis])
	default:
		for axis := range dims {
			lo[axis], hi[axis] = randomRange(random, dims[axis])
		}
		p.Buffer, p.how = p.Sub(0, dims[0]*dims[1]*dims[2]).Box(dims, lo, hi), fmt.Sprintf("%s.Box(%v, %v, %v)", p.how, dims, lo, hi)
	}
	for i := lo[0]; i < hi[0]; i++ {
		for j := lo[1]; j < hi[1]; j++ {
			for k := lo[2]; k < hi[2]; k++ {
				indices = append(indices, p.indices[(i*dims[1]+j)*dims[2]+k])
			}
		}
	}
	p.indices = indices
	for range random.IntN(3) {
		p = p.cut(randomRange(random, len(p.indices)))
	}
	return p
}

const modelElements = 170

func TestLayoutsPickWhatAnIndexModelDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, array := range []Buffer{
		Slice(make([]byte, modelElements)), Slice(make([]int32, modelElements)), Slice(make([]complex128, modelElements)),
	} {
		memory, size := array.data.Host(), array.data.Type.Size()
		for i := range memory {
			memory[i] = byte(random.IntN(255) + 1)
		}
		for range 1000 {
			p := pickAtRandom(random, array)
			gaps := len(p.indices) > 0 && p.indices[len(p.indices)-1]-p.indices[0] >= len(p.indices)
			if p.err != nil || p.Len() != len(p.indices) || p.data.Strided() != gaps || gaps && p.data.Host() != nil {
				t.Fatalf("%s has %d elements, gaps %t and the error %v, want %v", p.how, p.Len(), p.data.Strided(), p.err, p.indices)
			}
			if p.Len() == 0 {
				continue
			}
			// Transports cut anywhere, also within an element.
			lo, hi := randomRange(random, p.data.Len())
			part := p.data.Sub(lo, hi)
			want, spread := []byte{}, make([]byte, len(memory))
			for i := lo; i < hi; i++ {
				at := p.indices[i/size]*size + i%size
				want, spread[at] = append(want, memory[at]), memory[at]
			}
			packed, unpacked := make([]byte, hi-lo), make([]byte, part.Span().Len())
			part.Layout().Pack(packed, part.Span().Host())
			part.Layout().Unpack(unpacked, want)
			if !bytes.Equal(packed, want) || !bytes.Equal(unpacked, bytes.Trim(spread, "\x00")) {
				t.Fatalf("bytes %d to %d of %s, in %v, pack to %v, want %v, and unpack to %v", lo, hi, p.how, array.data.Type, packed, want, unpacked)
			}
		}
	}
}

func TestOverlapAgreesWithAnIndexModel(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	var interleaved, inPlace int
	for _, array := range []Buffer{Slice(make([]int16, modelElements)), Device[float64](1<<40, modelElements)} {
		size := array.data.Type.Size()
		var picks []picked
		for len(picks) < 250 {
			if p := pickAtRandom(random, array); len(p.indices) > 1 {
				picks = append(picks, p)
			}
		}
		for _, a := range picks {
			for _, b := range picks {
				shared := slices.IndexFunc(b.indices, func(i int) bool { _, found := slices.BinarySearch(a.indices, i); return found })
				if got := a.overlaps(&b.Buffer); got != (shared >= 0) {
					t.Fatalf("%s overlaps %s: %t", a.how, b.how, got)
				}
				if shared < 0 {
					if a.indices[0] < b.indices[0] && b.indices[0] < a.indices[len(a.indices)-1] {
						interleaved++
					}
					continue
				}
				// From a shared element on, the two agree so far and no further.
				at, same := slices.Index(a.indices, b.indices[shared]), 1
				for at+same < a.Len() && shared+same < b.Len() && a.indices[at+same] == b.indices[shared+same] {
					same++
				}
				for _, n := range []int{same, same + 1, b.Len() - shared} {
					part := b.Sub(shared, min(shared+n, b.Len()))
					if got := part.liesAt(&a.Buffer, at*size); got != (part.Len() == same) {
						t.Fatalf("%d elements from %d of %s lie at %d of %s: %t", part.Len(), shared, b.how, at, a.how, got)
					} else if got && part.data.Strided() {
						inPlace++
					}
				}
			}
		}
	}
	if interleaved < 1000 || inPlace < 1000 {
		t.Errorf("only %d pairs were interleaved, and %d in place", interleaved, inPlace)
	}
}

// A walk over these buffers' runs would not end. Their memory need not exist.
func TestOverlapOfEqualStridesTakesNoWalk(t *testing.T) {
	const many = 1 << 50
	array := Device[float32](gpu.Ptr(1<<20), 64*many)
	for _, dims := range [][3]int{{many, 4, 4}, {4, many, 4}} {
		array := array.Sub(0, 16*many)
		inner := func(k int) Buffer { return array.Box(dims, [3]int{1, 1, k}, [3]int{dims[0] - 1, dims[1] - 1, k + 1}) }
		for i, c := range []struct {
			a, b Buffer
			want bool
		}{
			{array.Face(dims, 2, 0), array.Face(dims, 2, 3), false},
			{inner(1), inner(2), false},
			{inner(1), array.Face(dims, 2, 0), false},
			{inner(1), array.Face(dims, 2, 1), true},
			{inner(1), array.Face(dims, 1, 0), false},
			{inner(1), array.Face(dims, 0, dims[0]-2), true},
			{inner(1).Sub(0, many), inner(1).Sub(many, many+many/2), false},
			{inner(1).Sub(0, many+1), inner(1).Sub(many, many+many/2), true},
		} {
			if c.a.err != nil || c.b.err != nil || c.a.overlaps(&c.b) != c.want || c.b.overlaps(&c.a) != c.want {
				t.Errorf("in %v, case %d does not give %t (errors %v and %v)", dims, i, c.want, c.a.err, c.b.err)
			}
		}
	}
}
