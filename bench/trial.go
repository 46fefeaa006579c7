package main

import (
	"context"
	"time"

	"github.com/gorun-hpc/gorun/collective"
)

// A trial is one rank's part in a pattern, set up on its buffers.
type trial struct {
	*rig
	cell
	part
	buffers *buffers
	tally   *tally
	values  func(series) []byte
}

// A tally is what one rank has seen while measuring a row.
type tally struct {
	wrong   int64
	traffic traffic
	bounces int64
}

func (s *rig) newTrial(ctx context.Context, c cell, b *buffers, tally *tally) *trial {
	count := c.element.Count(c.size)
	p := c.pattern.plan(ctx, &endpoint{
		comm: s.comm, rank: s.comm.Rank(), ranks: s.comm.Size(), root: s.root, op: c.op.public,
		send: blocks{b.send.buffer(c.element, b.bytes), count},
		recv: blocks{b.recv.buffer(c.element, b.bytes), count},
	})
	if call, sent := p.call, p.sends*c.size; s.rewrite && sent > 0 {
		p.call = func() error {
			if err := b.send.copyFrom(&b.master, sent); err != nil {
				return err
			}
			return call()
		}
	}
	return &trial{rig: s, cell: c, part: p, buffers: b, tally: tally, values: c.element.values}
}

// checked writes new values to send and poisons the place of those to come. After
// run, which makes at least one call, it counts the elements that are wrong.
func (t *trial) checked(run func() error) error {
	t.round++
	source := &t.buffers.send
	if t.rewrite {
		source = &t.buffers.master // so a send that overtakes the rewrite is caught
	}
	for i := range t.sends {
		if err := t.block(source, i, origin{t.comm.Rank(), i}).write(); err != nil {
			return err
		}
	}
	expected := make([]block, len(t.receives))
	for i, from := range t.receives {
		expected[i] = t.block(&t.buffers.recv, i, from)
		if err := expected[i].poisoned().write(); err != nil {
			return err
		}
	}

	if err := run(); err != nil {
		return err
	}

	for _, b := range expected {
		wrong, err := b.countWrong(t.element.Size())
		if err != nil {
			return err
		}
		t.tally.wrong += wrong
	}
	return nil
}

// block returns block i of r, with this round's values from the given origin.
func (t *trial) block(r *region, i int, from origin) block {
	return block{region: r, offset: i * t.size, size: t.size, cycle: t.values(series{
		origin: from, round: t.round, ranks: t.comm.Size(), op: t.op.Op,
		length: min(t.element.Count(t.size), period),
	})}
}

// checkedCall checks a single call, and returns its time.
func (t *trial) checkedCall(ctx context.Context) (elapsed time.Duration, err error) {
	err = t.checked(func() (err error) {
		elapsed, err = t.batch(ctx, 1)
		return err
	})
	return elapsed, err
}

// batch starts all ranks together on a number of calls, and returns the time that
// the slowest took for them.
func (t *trial) batch(ctx context.Context, calls int) (time.Duration, error) {
	call, before := t.call, t.comm.Stats()
	if err := t.comm.Barrier(ctx); err != nil {
		return 0, err
	}
	start := time.Now()
	for range calls {
		if err := call(); err != nil {
			return 0, err
		}
	}
	elapsed := time.Since(start)
	after := t.comm.Stats()
	t.tally.traffic.add(before, after)
	t.tally.bounces += after.IPCCache.Bounces - before.IPCCache.Bounces
	return collective.AllreduceValue(ctx, t.comm, elapsed, collective.Max)
}
