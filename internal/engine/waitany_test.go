package engine

import (
	"testing"

	"github.com/gorun-hpc/gorun/transport"
)

func TestWaitanyLeavesNoHintsBehindRequestsThatEndAtOnce(t *testing.T) {
	e := new(Engine)
	g, set := &Group{engine: e}, make([]*Request, 2*longSet)
	for range 100 {
		w := &watch{poll: transport.Ended(nil).Poll}
		w.request.begin(g)
		e.watches.push(&w.node, w)
		set[7] = &w.request
		if i, err := Waitany(t.Context(), len(set), func(i int) *Request { return set[i] }); i != 7 || err != nil {
			t.Fatalf("Waitany returned %d, %v, want 7", i, err)
		}
	}
	if len(e.hints) > 1 {
		t.Errorf("%d hints have piled up", len(e.hints))
	}
}
