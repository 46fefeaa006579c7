package collectivetest_test

import (
	"testing"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/collective/collectivetest"
)

// One body is tested on several numbers of ranks, as goroutines and as processes.
func Example() {
	var t *testing.T // the argument of a test function

	sum := func(t testing.TB, c *collective.Comm) {
		got, err := collective.AllreduceValue(t.Context(), c, c.Rank()+1, collective.Sum)
		if err != nil {
			t.Fatal(err)
		}
		if want := c.Size() * (c.Size() + 1) / 2; got != want {
			t.Errorf("the sum is %d, want %d", got, want)
		}
	}
	for _, n := range []int{1, 2, 5} {
		collectivetest.Run(t, n, sum)
		collectivetest.RunProcesses(t, n, sum)
	}
}
