package main

import (
	"slices"
	"testing"
	"time"
)

func TestMedianBatch(t *testing.T) {
	const ms = time.Millisecond
	timed := []time.Duration{90 * ms, 1 * ms, 8 * ms, 2 * ms, 7 * ms, 3 * ms, 6 * ms, 5 * ms, 4 * ms}
	for name, test := range map[string]struct {
		given     int
		untimed   []time.Duration
		wantFirst []int
		wantCalls int
	}{
		"given":      {20, []time.Duration{time.Hour}, []int{5}, 20},
		"calibrated": {0, []time.Duration{time.Hour, 3 * ms / 10}, []int{5, 3}, 101},
		"slow":       {0, []time.Duration{time.Hour, time.Second}, []int{5, 3}, 1},
	} {
		script := slices.Concat(test.untimed, timed)
		var asked []int
		median, calls, err := medianBatch(func(calls int) (time.Duration, error) {
			asked = append(asked, calls)
			return script[len(asked)-1], nil
		}, 5, test.given)
		if median != 5*ms || calls != test.wantCalls || err != nil {
			t.Errorf("%s: got %v for %d calls, and %v", name, median, calls, err)
		}
		if want := slices.Concat(test.wantFirst, slices.Repeat([]int{test.wantCalls}, 9)); !slices.Equal(asked, want) {
			t.Errorf("%s: got batches of %v calls, want %v", name, asked, want)
		}
	}
}
