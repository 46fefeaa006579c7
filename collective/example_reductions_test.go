package collective_test

import (
	"context"
	"fmt"

	"github.com/gorun-hpc/gorun/collective"
)

// The ranks average their gradients in place, and find which of them has the least loss.
func Example_reductions() {
	losses := []float64{0.9, 0.4, 0.7, 0.4}
	err := collective.Run(context.Background(), len(losses), func(ctx context.Context, c *collective.Comm) error {
		gradient := []float32{float32(c.Rank()), 8}
		b := collective.Slice(gradient)
		if err := c.Allreduce(ctx, b, b, collective.Avg); err != nil {
			return err
		}
		mine := collective.Loc[float64]{Value: losses[c.Rank()], Index: c.Rank()}
		best, err := collective.AllreduceValue(ctx, c, mine, collective.MinLoc)
		if c.Rank() == 0 {
			fmt.Println("the mean gradient is", gradient)
			fmt.Println("the least loss is", best.Value, "on rank", best.Index)
		}
		return err
	})
	fmt.Println(err)
	// Output:
	// the mean gradient is [1.5 8]
	// the least loss is 0.4 on rank 1
	// <nil>
}
