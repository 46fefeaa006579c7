package collective_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/gorun-hpc/gorun/collective"
)

func ExampleDims() {
	fmt.Println(collective.Dims(72, 0, 0))
	fmt.Println(collective.Dims(72, 0, 2, 0))
	// Output:
	// [9 8] <nil>
	// [6 2 6] <nil>
}

// Nine ranks each hold one cell of a 3 by 3 array inside a ring of ghost cells.
// The array wraps around from left to right, but not from top to bottom.
func ExampleGrid_Exchange() {
	err := collective.Run(context.Background(), 9, func(ctx context.Context, c *collective.Comm) error {
		g, err := c.Grid(ctx, []int{0, 0}, []bool{false, true})
		if err != nil {
			return err
		}
		cells := []int{-1, -1, -1, -1, g.Rank(), -1, -1, -1, -1}
		row := func(i int) collective.Buffer { return collective.Slice(cells[3*i : 3*i+3]) }
		column := func(j int) collective.Buffer { return collective.Slice(cells[j:]).Strided(3, 1, 3) }
		err = g.Exchange(ctx,
			[]collective.Buffer{row(1), row(1), column(1), column(1)},
			[]collective.Buffer{row(0), row(2), column(0), column(2)})
		if g.Rank() == 0 {
			fmt.Printf("%2d\n%2d\n%2d\n", cells[:3], cells[3:6], cells[6:])
		}
		return errors.Join(err, g.Close())
	})
	fmt.Println(err)
	// Output:
	// [-1 -1 -1]
	// [ 2  0  1]
	// [ 5  3  4]
	// <nil>
}

// Each row of a 2 by 3 grid adds up its ranks.
func ExampleGrid_Sub() {
	err := collective.Run(context.Background(), 6, func(ctx context.Context, c *collective.Comm) error {
		g, err := c.Grid(ctx, []int{2, 3}, nil)
		if err != nil {
			return err
		}
		row, err := g.Sub(ctx, 1)
		if err != nil {
			return err
		}
		sum, err := collective.AllreduceValue(ctx, row.Comm, g.Rank(), collective.Sum)
		if g.Rank() == g.RankOf(1, 0) {
			fmt.Println("the row of", g.Coords(), "adds up to", sum)
		}
		return errors.Join(err, row.Close(), g.Close())
	})
	fmt.Println(err)
	// Output:
	// the row of [1 0] adds up to 12
	// <nil>
}
