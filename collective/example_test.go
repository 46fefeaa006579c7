package collective_test

import (
	"context"
	"fmt"

	"github.com/gorun-hpc/gorun/collective"
)

func ExampleRun() {
	err := collective.Run(context.Background(), 4, func(ctx context.Context, c *collective.Comm) error {
		sum, err := collective.AllreduceValue(ctx, c, c.Rank(), collective.Sum)
		if c.Rank() == 0 {
			fmt.Println("the ranks add up to", sum)
		}
		return err
	})
	fmt.Println(err)
	// Output:
	// the ranks add up to 6
	// <nil>
}

// Each rank passes its number to the right, and rank 0 collects what they got.
func ExampleWaitall() {
	err := collective.Run(context.Background(), 3, func(ctx context.Context, c *collective.Comm) error {
		left, right := (c.Rank()+c.Size()-1)%c.Size(), (c.Rank()+1)%c.Size()
		mine, got := c.Rank(), -1
		err := collective.Waitall(ctx,
			c.Irecv(collective.Value(&got), left, 0),
			c.Isend(collective.Value(&mine), right, 0))
		if err != nil {
			return err
		}
		all := make([]int, c.Size())
		err = c.Gather(ctx, collective.Value(&got), collective.Slice(all), 0)
		if c.Rank() == 0 {
			fmt.Println(all)
		}
		return err
	})
	fmt.Println(err)
	// Output:
	// [2 0 1]
	// <nil>
}
