package main

import (
	"context"
	"math/rand/v2"
	"time"
)

var churn = &pattern{
	name: "churn", about: "time is the mean of a halo plus an allreduce, each step on new buffers and up to size bytes",
	reduces: true, deviceOnly: true, blocks: halo.blocks,
	campaign: func(ctx context.Context, s *rig, c cell) (result, error) {
		return measureChurn(ctx, s, c, halo, allreduce)
	},
}

// A history is the GPU memory that no live buffer accounts for, after the first
// step and after the last buffers are freed. The peak is in result.held.
type history struct{ start, end int64 }

// measureChurn plays each of exchanges once a step. It frees before it allocates,
// so that addresses come back and a stale mapping would give wrong values.
func measureChurn(ctx context.Context, s *rig, c cell, exchanges ...*pattern) (result, error) {
	r, tally := result{cell: c, calls: s.steps, history: new(history)}, tally{traffic: traffic{}}
	nextSize := churnSizes(s.sizes.all(), c.element)
	var total time.Duration
	for step := range s.steps {
		c.size = nextSize()
		err := s.withBuffers(ctx, c, func(b *buffers) error {
			for _, p := range exchanges {
				exchange := cell{pattern: p, element: c.element, size: c.size}
				if p.reduces {
					exchange.op = c.op
				}
				elapsed, err := s.newTrial(ctx, exchange, b, &tally).checkedCall(ctx)
				if err != nil {
					return err
				}
				total += elapsed
			}
			held, err := s.gauge.footprint(ctx, b.driverCost)
			if step == 0 {
				r.history.start, r.held = held.extra, held
			}
			r.held = r.held.max(held)
			return err
		})
		if err != nil {
			return r, err
		}
	}
	held, err := s.gauge.footprint(ctx, 0)
	if err != nil {
		return r, err
	}
	r.history.end, r.held = held.extra, r.held.max(held)
	r.microseconds = microsecondsEach(total, s.steps)
	return s.conclude(ctx, r, tally)
}

// churnSizes returns a generator of sizes, each between half and all of one of
// those given. Every rank and every run gets the same sequence.
func churnSizes(sizes []int, e *element) func() int {
	random := rand.New(rand.NewPCG(0, 0))
	return func() int {
		count := e.Count(sizes[random.IntN(len(sizes))])
		return (count - random.IntN(count/2+1)) * e.Size()
	}
}
