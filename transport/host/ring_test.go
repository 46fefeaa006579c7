package host

import (
	"bytes"
	"math"
	"math/rand/v2"
	"runtime"
	"testing"
	"unsafe"

	"github.com/gorun-hpc/gorun/internal/bootstrap"
	"github.com/gorun-hpc/gorun/internal/config"
	"github.com/gorun-hpc/gorun/transport"
)

// The ring is on the heap here, where the race detector can see it, and starts
// just short of where its counters wrap.
func TestRingAcrossTheWrap(t *testing.T) {
	const frames, dataBytes = 20_000, 4096
	start := position{cells: math.MaxUint32 - 10*ringCells + 1, bytes: math.MaxUint32 - 10*dataBytes + 1}
	r, data := new(ring), make([]byte, dataBytes)
	r.consumed.Store(start.pack())
	out, in := producer{ring: r, data: data, at: start, consumed: start}, consumer{ring: r, data: data, at: start}
	payloads := func() func(n int) []byte {
		random := rand.New(rand.NewPCG(1, 2))
		return func(n int) []byte {
			// Long runs of inline frames exhaust the cells, and the others the data.
			limit := []int{inlineBytes, 3 * cellBytes, dataBytes / 2}[n/1000%3]
			return bytes.Repeat([]byte{byte(n)}, random.IntN(limit+1))
		}
	}

	go func() {
		next := payloads()
		for n := range frames {
			for p := next(n); !out.put(transport.Header{A: uint64(n)}, p); {
				runtime.Gosched()
			}
		}
	}()
	next := payloads()
	for n := range frames {
		c := in.peek()
		for ; c == nil; c = in.peek() {
			runtime.Gosched()
		}
		if want := next(n); c.header.A != uint64(n) || !bytes.Equal(in.payload(c), want) {
			t.Fatalf("frame %d came as frame %d with %d bytes, want %d", n, c.header.A, c.size, len(want))
		}
		in.drop(c)
	}
}

func TestSharedStructuresFitTheirCacheLines(t *testing.T) {
	for name, size := range map[string][2]uintptr{
		"cell":           {unsafe.Sizeof(cell{}), cellBytes},
		"slot":           {unsafe.Sizeof(slot{}), cellBytes},
		"head of a ring": {unsafe.Offsetof(ring{}.cells), line},
	} {
		if size[0] != size[1] {
			t.Errorf("a %s takes %d bytes, want %d", name, size[0], size[1])
		}
	}
}

func TestCutsCoverEveryByteOnce(t *testing.T) {
	for _, ranks := range []int{1, 2, 3, 7, 100, bootstrap.MaxRanks} {
		for _, size := range []int{1, 65, blockBytes - 1, blockBytes, blockBytes + 1, 5*blockBytes + 17} {
			c, covered := newCut(size, ranks, blockBytes), 0
			for i := range c.chunks * ranks {
				lo, hi := c.slice(i/ranks, i%ranks)
				if lo != covered || lo%cellBytes != 0 && lo != size {
					t.Fatalf("%+v: slice %d starts at %d, after %d bytes", c, i, lo, covered)
				}
				covered = hi
			}
			if covered != size || c.width*ranks > blockBytes {
				t.Errorf("%+v covers %d bytes, or overflows a block", c, covered)
			}
		}
	}
}

func TestTheSmallestPinnedPoolIsTheSettings(t *testing.T) {
	if config.MinPinnedBytes != MinPinnedBytes {
		t.Errorf("the setting allows %d bytes, and staging needs %d", config.MinPinnedBytes, MinPinnedBytes)
	}
}
