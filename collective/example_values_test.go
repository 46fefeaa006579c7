package collective_test

import (
	"context"
	"fmt"

	"github.com/gorun-hpc/gorun/collective"
)

// Rank 0 hands out the settings, and collects what each rank made of them.
func ExampleBroadcastValue() {
	type settings struct{ Files []string }
	err := collective.Run(context.Background(), 2, func(ctx context.Context, c *collective.Comm) error {
		var s *settings
		if c.Rank() == 0 {
			s = &settings{Files: []string{"north.dat", "south.dat"}}
		}
		s, err := collective.BroadcastValue(ctx, c, s, 0)
		if err != nil {
			return err
		}
		reports, err := collective.GatherValues(ctx, c, fmt.Sprint("rank ", c.Rank(), " read ", s.Files[c.Rank()]), 0)
		for _, report := range reports {
			fmt.Println(report)
		}
		return err
	})
	fmt.Println(err)
	// Output:
	// rank 0 read north.dat
	// rank 1 read south.dat
	// <nil>
}

func ExampleAllreduceSlice() {
	err := collective.Run(context.Background(), 5, func(ctx context.Context, c *collective.Comm) error {
		histogram := make([]int, 3)
		histogram[c.Rank()%3]++
		err := collective.AllreduceSlice(ctx, c, histogram, collective.Sum)
		if c.Rank() == 0 {
			fmt.Println(histogram)
		}
		return err
	})
	fmt.Println(err)
	// Output:
	// [2 2 1]
	// <nil>
}
