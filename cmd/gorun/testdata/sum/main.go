// Sum is the least that a job does. With an argument, its ranks then idle, and rank 0
// prints the most that any holds: its RSS and its PSS, in KiB.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/gorun-hpc/gorun/collective"
)

func main() {
	collective.Main(func(ctx context.Context, c *collective.Comm) error {
		sum, err := collective.AllreduceValue(ctx, c, 1, collective.Sum)
		if err != nil || sum != c.Size() {
			return errors.Join(err, fmt.Errorf("%d ranks add up to %d", c.Size(), sum))
		}
		if len(os.Args) == 1 {
			return nil
		}
		time.Sleep(time.Second)
		rollup, err := os.ReadFile("/proc/self/smaps_rollup")
		_, sizes, _ := strings.Cut(string(rollup), "\n")
		held := make([]int, 2)
		_, scanErr := fmt.Sscanf(sizes, "Rss: %d kB\nPss: %d kB", &held[0], &held[1])
		if err = errors.Join(err, scanErr, collective.AllreduceSlice(ctx, c, held, collective.Max)); c.Rank() == 0 {
			fmt.Println(held[0], held[1])
		}
		return err
	})
}
