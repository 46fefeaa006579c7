package reduce

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestScanGivesTheFoldOfEveryPrefix(t *testing.T) {
	forEachReduction(t, func(t *testing.T, r reduction, rng *rand.Rand) {
		for _, n := range []int{1, 3, refoldSources + 1} {
			inputs := randomSources(rng, n, runningBytes+48, r.t)
			var want [][]byte
			for i := range n {
				want = append(want, model(inputs[:i+1], r.t, r.op))
			}
			// The destinations are the sources, those one further on, and others.
			for _, shift := range []int{0, 1, n} {
				buffers := make([][]byte, 2*n)
				for i := range buffers {
					buffers[i] = slices.Clone(inputs[i%n])
				}
				dsts := buffers[shift:][:n]
				Scan(dsts, buffers[:n], r.t, r.op)
				for i := range n {
					if err := compare(dsts[i], want[i], r.t); err != nil {
						t.Fatalf("prefix %d of %d, shifted by %d: %v", i, n, shift, err)
					}
				}
			}
		}
	})
}

func TestScanDoesNotAllocate(t *testing.T) {
	r, rng := reductions()[0], rand.New(rand.NewPCG(4, 0))
	buffers := randomSources(rng, refoldSources+1, 64, r.t)
	if allocs := testing.AllocsPerRun(5, func() { Scan(buffers, buffers, r.t, r.op) }); allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}
