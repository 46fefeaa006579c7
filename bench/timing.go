package main

import (
	"slices"
	"time"
)

const (
	batches          = 9
	batchTime        = 10 * time.Millisecond
	calibrationCalls = 3
)

// medianBatch warms up, and returns the median time of batches of the given number
// of calls. For 0 it finds the number that takes about batchTime. batch must
// return the same time on all ranks, so that they find the same number.
func medianBatch(batch func(calls int) (time.Duration, error), warmup, calls int) (time.Duration, int, error) {
	if _, err := batch(warmup); err != nil {
		return 0, 0, err
	}
	if calls == 0 {
		elapsed, err := batch(calibrationCalls)
		if err != nil {
			return 0, 0, err
		}
		calls = 1 + int(batchTime*calibrationCalls/max(elapsed, time.Microsecond/10))
	}
	var times [batches]time.Duration
	for i := range times {
		var err error
		if times[i], err = batch(calls); err != nil {
			return 0, 0, err
		}
	}
	slices.Sort(times[:])
	return times[batches/2], calls, nil
}

func microsecondsEach(total time.Duration, n int) float64 {
	return float64(total) / float64(time.Microsecond) / float64(n)
}
