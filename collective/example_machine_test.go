package collective_test

import (
	"context"
	"fmt"

	"github.com/gorun-hpc/gorun/collective"
)

// The first rank of each machine learns how much memory that machine's ranks need.
func ExampleComm_SplitByMachine() {
	err := collective.Run(context.Background(), 4, func(ctx context.Context, c *collective.Comm) error {
		machine, err := c.SplitByMachine(ctx)
		if err != nil {
			return err
		}
		need, err := collective.AllreduceValue(ctx, machine, 100, collective.Sum)
		if err != nil {
			return err
		}
		if machine.Rank() == 0 {
			fmt.Println(machine.Size(), "ranks here need", need, "MiB")
		}
		return machine.Close()
	})
	fmt.Println(err)
	// Output:
	// 4 ranks here need 400 MiB
	// <nil>
}
