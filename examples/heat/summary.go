package main

import (
	"context"
	"encoding/binary"
	"hash/fnv"
	"log"
	"maps"
	"math"
	"slices"

	"github.com/gorun-hpc/gorun/collective"
)

// traffic is the bytes that one transport carried for all ranks.
type traffic struct {
	transport             string
	messages, collectives int64
}

func totalTraffic(ctx context.Context, c *collective.Comm) ([]traffic, error) {
	mine := c.Stats().Transports
	var total []traffic
	for _, name := range slices.Sorted(maps.Keys(mine)) {
		bytes := []int64{mine[name].Sent, mine[name].Collective}
		if err := c.Allreduce(ctx, collective.Slice(bytes), collective.Slice(bytes), collective.Sum); err != nil {
			return nil, err
		}
		total = append(total, traffic{name, bytes[0], bytes[1]})
	}
	return total, nil
}

func summarize(out *log.Logger, g grid, field []float64, r result, total []traffic) {
	out.Printf("error      %.3e at most, against the analytic solution", maxError(g, field, g.time(r.steps)))
	out.Printf("checksum   %016x", checksum(field))
	if r.steps > 0 {
		seconds := r.elapsed.Seconds()
		out.Printf("time       %.3f ms a step, %.2f s for %d steps", 1000*seconds/float64(r.steps), seconds, r.steps)
	}
	for _, t := range total {
		if t.messages+t.collectives > 0 {
			out.Printf("%-10s %d bytes of halos, %d of collectives", t.transport, t.messages, t.collectives)
		}
	}
}

func maxError(g grid, field []float64, t float64) (largest float64) {
	exact := make([]float64, g.width())
	for i := 1; i <= g.size; i++ {
		g.exact(exact, i, t)
		for j, want := range exact {
			largest = max(largest, math.Abs(field[i*g.width()+j]-want))
		}
	}
	return largest
}

// checksum is the FNV-1a hash of the field's bits.
func checksum(field []float64) uint64 {
	hash := fnv.New64a()
	var bits [8]byte
	for _, v := range field {
		binary.LittleEndian.PutUint64(bits[:], math.Float64bits(v))
		hash.Write(bits[:])
	}
	return hash.Sum64()
}
