package collective_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gorun-hpc/gorun/collective"
)

// Rank 0 handles the others' results in the order in which they come.
func ExampleWaitany() {
	err := collective.Run(context.Background(), 4, func(ctx context.Context, c *collective.Comm) error {
		if square := c.Rank() * c.Rank(); c.Rank() != 0 {
			return c.Send(ctx, collective.Value(&square), 0, 0)
		}
		results, reqs := make([]int, c.Size()), make([]*collective.Request, c.Size())
		for rank := 1; rank < c.Size(); rank++ {
			reqs[rank] = c.Irecv(collective.Value(&results[rank]), rank, 0)
		}
		for {
			rank, _, err := collective.Waitany(ctx, reqs)
			if rank < 0 || err != nil {
				return err
			}
			fmt.Println("rank", rank, "sent", results[rank])
		}
	})
	fmt.Println(err)
	// Unordered output:
	// rank 1 sent 1
	// rank 2 sent 4
	// rank 3 sent 9
	// <nil>
}

// A receive waits in a select, and is given up when something else comes first.
func ExampleRequest_Done() {
	err := collective.Run(context.Background(), 1, func(ctx context.Context, c *collective.Comm) error {
		var news int
		r := c.Irecv(collective.Value(&news), collective.AnySource, 0)
		select {
		case <-r.Done():
		case <-time.After(time.Millisecond):
			r.Cancel()
		}
		_, err := r.Wait(ctx)
		return err
	})
	fmt.Println(errors.Is(err, context.Canceled))
	// Output: true
}

// Two ranks set up an exchange once, and repeat it at every step.
func ExampleStartall() {
	err := collective.Run(context.Background(), 2, func(ctx context.Context, c *collective.Comm) error {
		mine, theirs := 1+c.Rank(), 0
		exchange := []*collective.Request{
			c.RecvInit(collective.Value(&theirs), 1-c.Rank(), 0),
			c.SendInit(collective.Value(&mine), 1-c.Rank(), 0),
		}
		for range 3 {
			if err := collective.Startall(exchange...); err != nil {
				return err
			}
			if err := collective.Waitall(ctx, exchange...); err != nil {
				return err
			}
			if mine += theirs; c.Rank() == 0 {
				fmt.Println(mine)
			}
		}
		return nil
	})
	fmt.Println(err)
	// Output:
	// 3
	// 6
	// 12
	// <nil>
}
