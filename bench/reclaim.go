package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gorun-hpc/gorun/collective"
)

const (
	pollEvery = 500 * time.Microsecond
	// A trial ends when the library's timer fires, so all would meet that timer at
	// the same point. Each pauses before it frees, longer than the last, up to a limit.
	pauseStep, pauseLimit = 7 * time.Millisecond, 100 * time.Millisecond
)

var reclaim = &pattern{
	name: "reclaim", about: "the last rank frees with cuMemFree after a halo, and no rank calls gorun until the memory is back",
	pair: true, memories: []*memory{awareMemory}, steps: 10, timesReturn: true,
	peak:     func(size, _ float64) float64 { return 4*size + granule },
	campaign: func(ctx context.Context, k *campaign) error { return k.reclaim(ctx, halo) },
}

var errNeverHeld = errors.New("no peer held the memory after cuMemFree, so there was nothing to time")

// reclaim keeps the worst of its trials. The last rank is the one to free, because
// of the ranks on one GPU it is the lower that maps the other's buffers.
func (k *campaign) reclaim(ctx context.Context, p *pattern) error {
	if _, _, err := k.warmUp(ctx, p); err != nil {
		return err
	}
	c := k.rig.comm
	var worst time.Duration
	for trial := range k.calls {
		b, level, err := k.lend(ctx, p)
		if err != nil {
			return err
		}
		time.Sleep(time.Duration(trial) * pauseStep % pauseLimit)
		wait, held, err := k.timeReturn(b, level)
		if err := agree(ctx, c, err); err != nil {
			return err
		}
		worst, k.held.extra = max(worst, wait), max(k.held.extra, held)
	}
	all := []int64{int64(worst), k.held.extra}
	if err := c.Broadcast(ctx, collective.Slice(all), c.Size()-1); err != nil {
		return err
	}
	k.microseconds, k.held.extra, k.history = microsecondsEach(time.Duration(all[0]), 1), all[1], nil
	if k.held.extra <= 0 {
		return agree(ctx, c, errNeverHeld)
	}
	return nil
}

// lend plays p on new buffers, which all ranks but the last then free. It also
// returns the bytes that were in use on this rank's GPU before.
func (k *campaign) lend(ctx context.Context, p *pattern) (b *buffers, level int64, err error) {
	c := k.rig.comm
	level, err = k.rig.gauge.deviceUsed()
	if err := agree(ctx, c, err); err != nil { // so no rank allocates before all have read
		return nil, 0, err
	}
	if b, err = k.allocate(ctx, granule); err != nil { // too large to share a granule with live memory
		return nil, 0, err
	}
	if err := k.exchange(ctx, p, k.size, b); err != nil {
		return nil, 0, err
	}
	if c.Rank() < c.Size()-1 {
		err = k.release(b, byGorun)
	}
	return b, level, agree(ctx, c, err)
}

// timeReturn calls only the driver. On the last rank it returns how long b took to
// come back, and how much of it was still in use when cuMemFree had returned.
func (k *campaign) timeReturn(b *buffers, level int64) (wait time.Duration, held int64, err error) {
	g, start := k.rig.gauge, time.Now()
	if k.live[b] {
		if err := k.release(b, byDriver); err != nil {
			return 0, 0, err
		}
	}
	held, err = g.awaitLevel(level, start, k.rig.patience)
	wait = time.Since(start)
	if g.sharers < k.rig.comm.Size() { // a rank cannot see another GPU's memory come back
		time.Sleep(k.rig.patience - wait)
	}
	return wait, held, err
}

// awaitLevel polls until at most level bytes of this rank's GPU are in use, and
// returns the excess that it saw first.
func (g *gauge) awaitLevel(level int64, start time.Time, patience time.Duration) (int64, error) {
	first, err := g.deviceUsed()
	for used := first; err == nil && used > level; used, err = g.deviceUsed() {
		if time.Since(start) > patience {
			return 0, fmt.Errorf("%.1f MiB were still in use %v after cuMemFree", mebibytes(used-level), patience)
		}
		time.Sleep(pollEvery)
	}
	return first - level, err
}
