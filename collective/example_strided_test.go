package collective_test

import (
	"context"
	"fmt"
	"log"

	"github.com/gorun-hpc/gorun/collective"
)

// A column of one rank's matrix becomes a row of another's.
func ExampleBuffer_Strided() {
	err := collective.Run(context.Background(), 2, func(ctx context.Context, c *collective.Comm) error {
		if c.Rank() == 0 {
			matrix := []int{
				1, 2, 3,
				4, 5, 6,
				7, 8, 9,
			}
			return c.Send(ctx, collective.Slice(matrix[1:]).Strided(3, 1, 3), 1, 0)
		}
		row := make([]int, 3)
		_, err := c.Recv(ctx, collective.Slice(row), 0, 0)
		fmt.Println(row)
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [2 5 8]
}

// Each rank has 1×2×2 cells inside a layer of ghost cells, and fills its ghosts at
// k = 0 with the last cells of its left-hand neighbour.
func ExampleBuffer_Box() {
	err := collective.Run(context.Background(), 2, func(ctx context.Context, c *collective.Comm) error {
		dims := [3]int{3, 4, 4}
		cells := make([]int, dims[0]*dims[1]*dims[2])
		for i := range cells {
			cells[i] = 100*c.Rank() + i
		}
		layer := func(k int) collective.Buffer {
			return collective.Slice(cells).Box(dims, [3]int{1, 1, k}, [3]int{2, 3, k + 1})
		}
		other := 1 - c.Rank()
		err := collective.Waitall(ctx, c.Irecv(layer(0), other, 0), c.Isend(layer(2), other, 0))
		if c.Rank() == 0 {
			fmt.Println(cells[20:24], cells[24:28])
		}
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [122 21 22 23] [126 25 26 27]
}
