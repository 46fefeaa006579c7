package main

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/gorun-hpc/gorun/collective"
)

// A cell is one thing to measure.
type cell struct {
	pattern *pattern
	element *element
	op      reduction
	size    int // bytes in a message, or in one rank's part of a collective
	freeing freeing
}

// A result is a measured cell. It is the same on all ranks.
type result struct {
	cell
	memory       *memory
	ranks, root  int
	calls        int // in a batch, or steps of a campaign
	microseconds float64
	wrong        int64
	route        route
	held         footprint
	history      *history // of a campaign
}

// A rig measures one kind of memory on one Comm. All ranks call its methods together.
type rig struct {
	*options
	comm   *collective.Comm
	memory *memory
	gauge  *gauge // nil for host memory
	round  int    // counts the checks so far
}

func newRig(ctx context.Context, c *collective.Comm, o *options, m *memory) (s *rig, err error) {
	s = &rig{options: o, comm: c, memory: m}
	if m.onDevice() {
		s.gauge, err = newGauge(ctx, c)
	}
	return s, err
}

// measureAll measures each cell of p. Rank 0 passes the results to report.
func (s *rig) measureAll(ctx context.Context, p *pattern, report func(result) error) error {
	for _, c := range s.cells(p) {
		r, err := s.measure(ctx, c)
		if err != nil {
			return fmt.Errorf("rank %d: %v of %s in %v memory: %w", s.comm.Rank(), p, formatSize(c.size), s.memory, err)
		}
		if s.comm.Rank() == 0 {
			if err := report(r); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *rig) measure(ctx context.Context, c cell) (result, error) {
	if c.pattern.campaign != nil {
		return s.measureCampaign(ctx, c)
	}
	return s.measureCalls(ctx, c)
}

// measureCalls checks one call, then the timed ones, then one more.
func (s *rig) measureCalls(ctx context.Context, c cell) (result, error) {
	runtime.GC() // the last cell's buffers and these may not fit in memory together
	r, tally := result{cell: c}, tally{traffic: traffic{}}
	err := s.withBuffers(ctx, c, func(b *buffers) error {
		t := s.newTrial(ctx, c, b, &tally)
		if _, err := t.checkedCall(ctx); err != nil {
			return err
		}
		err := t.checked(func() error {
			debug.FreeOSMemory() // or the runtime would clear up our garbage during the batches
			median, calls, err := medianBatch(func(n int) (time.Duration, error) { return t.batch(ctx, n) }, s.warmup, s.calls)
			r.calls, r.microseconds = calls, microsecondsEach(median, calls)/float64(max(c.pattern.messages, 1))
			return err
		})
		if err != nil {
			return err
		}
		if _, err := t.checkedCall(ctx); err != nil {
			return err
		}
		r.held, err = s.gauge.footprint(ctx, b.driverCost)
		return err
	})
	if err != nil {
		return r, err
	}
	return s.conclude(ctx, r, tally)
}

// conclude completes r with the sum of all ranks' tallies.
func (s *rig) conclude(ctx context.Context, r result, mine tally) (_ result, err error) {
	r.memory, r.ranks, r.root = s.memory, s.comm.Size(), s.root
	sums := []int64{mine.wrong, mine.bounces}
	if err := s.comm.Allreduce(ctx, collective.Slice(sums), collective.Slice(sums), collective.Sum); err != nil {
		return r, err
	}
	r.wrong = sums[0]
	total, err := mine.traffic.overAllRanks(ctx, s.comm)
	if !r.pattern.empty {
		r.route = total.route(s.memory, sums[1])
	}
	return r, err
}
