package collective_test

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/gorun-hpc/gorun/collective"
)

// Each rank passes its number to the right, round a ring.
func ExampleComm_Sendrecv() {
	err := collective.Run(context.Background(), 3, func(ctx context.Context, c *collective.Comm) error {
		left, right := (c.Rank()+c.Size()-1)%c.Size(), (c.Rank()+1)%c.Size()
		mine, got := c.Rank(), -1
		_, err := c.Sendrecv(ctx, collective.Value(&mine), right, 0, collective.Value(&got), left, 0)
		if c.Rank() == 0 {
			fmt.Println("rank 0 got", got)
		}
		return err
	})
	fmt.Println(err)
	// Output:
	// rank 0 got 2
	// <nil>
}

// The receiver learns how long a message is before it makes room for it.
func ExampleComm_Probe() {
	err := collective.Run(context.Background(), 2, func(ctx context.Context, c *collective.Comm) error {
		if c.Rank() == 1 {
			return c.Send(ctx, collective.Slice([]int32{2, 3, 5, 7}), 0, 9)
		}
		status, err := c.Probe(ctx, collective.AnySource, collective.AnyTag)
		if err != nil {
			return err
		}
		primes := make([]int32, status.Count)
		_, err = c.Recv(ctx, collective.Slice(primes), status.Source, status.Tag)
		fmt.Println(primes, "with tag", status.Tag)
		return err
	})
	fmt.Println(err)
	// Output:
	// [2 3 5 7] with tag 9
	// <nil>
}

// Goroutines take messages of any length from one queue, and none gets another's.
func ExampleComm_Claim() {
	words := []string{"a", "few", "messages"}
	err := collective.Run(context.Background(), 2, func(ctx context.Context, c *collective.Comm) error {
		receive := func() error {
			m, err := c.Claim(ctx, 1, 0)
			if err != nil {
				return err
			}
			word := make([]byte, m.Count)
			_, err = m.Recv(ctx, collective.Slice(word))
			fmt.Println(string(word))
			return err
		}
		var workers errgroup.Group
		for _, word := range words {
			if c.Rank() == 0 {
				workers.Go(receive)
			} else if err := c.Send(ctx, collective.Slice([]byte(word)), 0, 0); err != nil {
				return err
			}
		}
		return workers.Wait()
	})
	fmt.Println(err)
	// Unordered output:
	// a
	// few
	// messages
	// <nil>
}
