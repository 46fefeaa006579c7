package collective_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/collective/collectivetest"
	"github.com/gorun-hpc/gorun/internal/setup"
)

func onMachines(machines ...int) collective.Option {
	return func(s *setup.Setup) { s.Machines = machines }
}

func TestSplitByMachine(t *testing.T) {
	machines := []int{2, 0, 2, 1, 0, 2, 2}
	collectivetest.Run(t, len(machines), func(t testing.TB, world *collective.Comm) {
		check := func(c *collective.Comm, byMachine [][]int) {
			t.Helper()
			want := byMachine[machines[world.Rank()]]
			local, err := c.SplitByMachine(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			members, rank, size := make([]int, local.Size()), slices.Index(want, world.Rank()), len(want)
			err = errors.Join(
				local.Allgather(t.Context(), collective.Slice([]int{world.Rank()}), collective.Slice(members)),
				equal("the members", members, want),
				equal("the local place", [2]int{c.LocalRank(), c.LocalSize()}, [2]int{rank, size}),
				equal("the new local place", [2]int{local.LocalRank(), local.LocalSize()}, [2]int{rank, size}),
				local.Close())
			if err != nil {
				t.Error(err)
			}
		}
		check(world, [][]int{{1, 4}, {3}, {0, 2, 5, 6}})

		// Without rank 2, and backwards.
		color := 0
		if world.Rank() == 2 {
			color = -1
		}
		part, err := world.Split(t.Context(), color, -world.Rank())
		if err != nil {
			t.Fatal(err)
		}
		if part != nil {
			check(part, [][]int{{4, 1}, {3}, {6, 5, 0}})
		}
	}, onMachines(machines...))
}

func TestSplitByMachineOnOne(t *testing.T) {
	ranks(3).OnHost(t, func(ctx context.Context, c *collective.Comm) error {
		local, err := c.SplitByMachine(ctx)
		if err != nil {
			return err
		}
		return equal("the place", [2]int{local.Rank(), local.Size()}, [2]int{c.Rank(), 3})
	})
}

func TestGPUsAreDealtOnEachMachine(t *testing.T) {
	job := ranks(4, onMachines(0, 1, 1, 0))
	job.Machine.Devices = 2
	job.Simulated(t, func(_ context.Context, c *collective.Comm) error {
		device, err := c.GPU()
		if err != nil {
			return err
		}
		return equal("the GPU", device.Ordinal(), []int{0, 0, 1, 1}[c.Rank()])
	})
}
