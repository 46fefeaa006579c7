package collective_test

import (
	"context"
	"fmt"

	"github.com/gorun-hpc/gorun/collective"
)

// Added one by one, these terms give 0.1. The exact sum is the same on any number of ranks.
func ExampleComm_ExactSum() {
	terms := []float64{1e100, 1, 0.25, -1e100, 0.1}
	for n := 1; n <= 3; n++ {
		err := collective.Run(context.Background(), n, func(ctx context.Context, c *collective.Comm) error {
			mine := terms[len(terms)*c.Rank()/n : len(terms)*(c.Rank()+1)/n]
			sum, err := c.ExactSum(ctx, collective.Slice(mine))
			if c.Rank() == 0 {
				fmt.Println(sum)
			}
			return err
		})
		if err != nil {
			fmt.Println(err)
		}
	}
	// Output:
	// 1.35
	// 1.35
	// 1.35
}
