package elem

import (
	"slices"
	"testing"
)

func TestViewsShareMemory(t *testing.T) {
	s := []int32{1, 2, 3}
	b := Bytes(s)
	if len(b) != 12 {
		t.Fatalf("3 int32s have %d bytes", len(b))
	}
	view := View[uint32](b[4:11])
	if len(view) != 1 || cap(view) != 1 {
		t.Fatalf("7 bytes hold %d uint32s, with room for %d", len(view), cap(view))
	}
	view[0] = 1<<32 - 1
	One(&s[2])[0] = 7
	if want := []int32{1, -1, 7}; !slices.Equal(s, want) {
		t.Errorf("got %v, want %v", s, want)
	}
}

func TestViewsOfNothing(t *testing.T) {
	if b, v := Bytes[float64](nil), View[float64](nil); len(b) != 0 || len(v) != 0 {
		t.Errorf("got %v and %v", b, v)
	}
}
