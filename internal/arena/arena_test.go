package arena

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/gorun/internal/elem"
)

func TestAllocationsAreZeroedDisjointAndGivenBack(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	var live [][]byte
	free := func(i int) {
		b := live[i]
		if bytes.Count(b, b[:1]) != len(b) {
			t.Fatal("another allocation wrote to this one")
		}
		if err := Free(elem.AddressOf(b)); err != nil {
			t.Fatal(err)
		}
		live = slices.Delete(live, i, i+1)
	}
	const most, largest = 20, 40_000
	for step := range 1000 {
		b, err := Alloc(1 + random.IntN(largest))
		if err != nil {
			t.Fatal(err)
		}
		if offset, ok := Here().Offset(elem.AddressOf(b), len(b)); !ok || offset > 3*most*max(largest, unix.Getpagesize()) {
			t.Fatalf("step %d: the allocation is at %d (%t), so freed room is not reused", step, offset, ok)
		}
		if bytes.Count(b, []byte{0}) != len(b) {
			t.Fatalf("step %d: new memory is not zero", step)
		}
		copy(b, bytes.Repeat([]byte{byte(step%255 + 1)}, len(b)))
		if live = append(live, b); len(live) > most {
			free(random.IntN(len(live)))
		}
	}
	for len(live) > 0 {
		free(0)
	}
	var stat unix.Stat_t
	if err := unix.Fstat(int(file.Fd()), &stat); err != nil || stat.Blocks != 0 {
		t.Errorf("the file still takes %d blocks (%v)", stat.Blocks, err)
	}
}

func TestOffsetRefusesWhatReachesOutside(t *testing.T) {
	p := Place{Base: 1000, Size: 100}
	for _, test := range []struct {
		address elem.Address
		n       int
		inside  bool
	}{{1000, 100, true}, {1099, 1, true}, {999, 1, false}, {1001, 100, false}, {1000, 101, false}, {1100, 1, false}} {
		if _, inside := p.Offset(test.address, test.n); inside != test.inside {
			t.Errorf("%+v: got %t", test, inside)
		}
	}
}
