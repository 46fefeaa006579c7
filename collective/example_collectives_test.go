package collective_test

import (
	"context"
	"fmt"
	"log"
	"slices"

	"github.com/gorun-hpc/gorun/collective"
)

// Ranks with different amounts of data first share their counts, and then the data.
func ExampleComm_Allgatherv() {
	err := collective.Run(context.Background(), 3, func(ctx context.Context, c *collective.Comm) error {
		mine := slices.Repeat([]int{c.Rank()}, 1+c.Rank())
		count, counts := len(mine), make([]int, c.Size())
		if err := c.Allgather(ctx, collective.Value(&count), collective.Slice(counts)); err != nil {
			return err
		}
		total := 0
		for _, n := range counts {
			total += n
		}
		all := make([]int, total)
		err := c.Allgatherv(ctx, collective.Slice(mine), collective.Slice(all).Parts(counts...))
		if c.Rank() == 0 {
			fmt.Println(all)
		}
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [0 1 1 2 2 2]
}

// Each rank finds where its items start in a global numbering.
func ExampleComm_Exscan() {
	err := collective.Run(context.Background(), 4, func(ctx context.Context, c *collective.Comm) error {
		items, first := 10*(c.Rank()+1), 0
		err := c.Exscan(ctx, collective.Value(&items), collective.Value(&first), collective.Sum)
		if c.Rank() == 3 {
			fmt.Println("rank 3 has items", first, "to", first+items-1)
		}
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: rank 3 has items 60 to 99
}

// Two reductions advance while the ranks do something else.
func ExampleComm_Iallreduce() {
	err := collective.Run(context.Background(), 4, func(ctx context.Context, c *collective.Comm) error {
		energy, speed := 1.5, float64(c.Rank())
		e, s := collective.Value(&energy), collective.Value(&speed)
		requests := []*collective.Request{c.Iallreduce(e, e, collective.Sum), c.Iallreduce(s, s, collective.Max)}
		// Work that needs neither goes here.
		err := collective.Waitall(ctx, requests...)
		if c.Rank() == 0 {
			fmt.Println(energy, speed)
		}
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: 6 3
}

// The ranks merge their bounding intervals.
func ExampleNewOp() {
	type interval struct{ Lo, Hi float64 }
	hull := collective.NewOp(func(acc, in []interval) {
		for i := range acc {
			acc[i] = interval{min(acc[i].Lo, in[i].Lo), max(acc[i].Hi, in[i].Hi)}
		}
	}, true)
	err := collective.Run(context.Background(), 3, func(ctx context.Context, c *collective.Comm) error {
		bounds := []interval{{float64(c.Rank()), float64(c.Rank()) + 0.5}}
		err := c.Allreduce(ctx, collective.Records(bounds), collective.Records(bounds), hull)
		if c.Rank() == 0 {
			fmt.Println(bounds)
		}
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [{0 2.5}]
}

// The even and the odd ranks each form a Comm of their own.
func ExampleComm_Split() {
	err := collective.Run(context.Background(), 6, func(ctx context.Context, c *collective.Comm) error {
		half, err := c.Split(ctx, c.Rank()%2, c.Rank())
		if err != nil {
			return err
		}
		sum, err := collective.AllreduceValue(ctx, half, c.Rank(), collective.Sum)
		if err != nil {
			return err
		}
		if c.Rank() == 5 {
			fmt.Println("rank", half.Rank(), "of", half.Size(), "has the sum", sum)
		}
		return half.Close()
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: rank 2 of 3 has the sum 9
}

// The order is that of a loop over the ranks: 1e17 swallows the first 1, and not the second.
func ExampleWithReproducible() {
	err := collective.Run(context.Background(), 4, func(ctx context.Context, c *collective.Comm) error {
		sum, err := collective.AllreduceValue(ctx, c, []float64{1e17, 1, -1e17, 1}[c.Rank()], collective.Sum)
		if c.Rank() == 0 {
			fmt.Println(sum)
		}
		return err
	}, collective.WithReproducible(true))
	if err != nil {
		log.Fatal(err)
	}
	// Output: 1
}
