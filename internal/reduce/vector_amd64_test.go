//go:build !purego

package reduce

import (
	"math/rand/v2"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

// A reduction that lost its kernel would still be right, but slow.
func TestEveryReductionIsVectorised(t *testing.T) {
	if widest == plain {
		t.Skip("this CPU lacks AVX2")
	}
	buf := make([]byte, 3*avx2Bytes)
	for _, s := range supported()[1:] {
		for _, r := range reductions() {
			if done := s.foldVectors(buf, [][]byte{buf, buf}, r.t, r.op); done != len(buf) && !r.t.IsLoc() {
				t.Errorf("%v %v: kernels folded %d bytes of %d", s, r, done, len(buf))
			}
		}
	}
}

// Guard bytes show a stray write. A stray read shows only as a fault.
func TestKernelsStopAtAnUnreadablePage(t *testing.T) {
	page := os.Getpagesize()
	mem, err := unix.Mmap(-1, 0, 2*page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := unix.Munmap(mem); err != nil {
			t.Error(err)
		}
	})
	if err := unix.Mprotect(mem[page:], unix.PROT_NONE); err != nil {
		t.Fatal(err)
	}
	forEachReduction(t, func(t *testing.T, r reduction, rng *rand.Rand) {
		input := randomSources(rng, 1, 512, r.t)[0]
		want := model([][]byte{input, input}, r.t, r.op)
		for _, s := range supported() {
			for n := 16; n <= len(input); n += 16 {
				buf := mem[page-n : page]
				copy(buf, input)
				s.fold(buf, [][]byte{buf, buf}, r.t, r.op)
				if err := compare(buf, want[:n], r.t); err != nil {
					t.Fatalf("%v, %d bytes: %v", s, n, err)
				}
			}
		}
	})
}
