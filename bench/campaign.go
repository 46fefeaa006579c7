package main

import (
	"context"
	"errors"
	"time"
)

// quietTime is how long the library has to give back what was freed behind its back.
const quietTime = 200 * time.Millisecond

// A history is the GPU memory that no live buffer accounts for. The peak is in result.held.
type history struct {
	readings []int64 // in the order of the steps
	end      int64   // once they are over
}

func (h *history) start() int64 { return h.readings[0] }

// A campaign is one rank's part in a pattern that allocates and frees as it goes.
type campaign struct {
	rig *rig
	result
	tally   tally
	values  rotations
	elapsed time.Duration // in exchanges
	live    map[*buffers]bool
}

func (s *rig) measureCampaign(ctx context.Context, c cell) (result, error) {
	k := &campaign{
		rig: s, result: result{cell: c, calls: s.stepsOf(c.pattern), history: new(history)},
		tally: tally{traffic: traffic{}}, values: rotations{c.element, map[series][]byte{}}, live: map[*buffers]bool{},
	}
	err := c.pattern.campaign(ctx, k)
	for b := range k.live {
		err = errors.Join(err, b.free(byGorun))
	}
	if err != nil {
		return k.result, err
	}
	if !c.pattern.timesReturn {
		k.microseconds = microsecondsEach(k.elapsed, k.calls)
	}
	return s.conclude(ctx, k.result, k.tally)
}

// allocate returns buffers with room for a halo, and spare bytes more in each.
func (k *campaign) allocate(ctx context.Context, spare int) (*buffers, error) {
	b := &buffers{bytes: halo.blocks*k.size + spare}
	k.live[b] = true
	return b, agree(ctx, k.rig.comm, k.rig.allocate(b))
}

func (k *campaign) release(b *buffers, how freeing) error {
	delete(k.live, b)
	return b.free(how)
}

// exchange makes one checked call of p.
func (k *campaign) exchange(ctx context.Context, p *pattern, size int, b *buffers) error {
	c := cell{pattern: p, element: k.element, size: size}
	if p.reduces {
		c.op = k.op
	}
	t := k.rig.newTrial(ctx, c, b, &k.tally)
	t.values = k.values.of
	elapsed, err := t.checkedCall(ctx)
	k.elapsed += elapsed
	return err
}

// read adds to the history what is in use beyond live bytes.
func (k *campaign) read(ctx context.Context, live int64) error {
	held, err := k.rig.gauge.footprint(ctx, live)
	if len(k.history.readings) == 0 {
		k.held = held
	}
	k.held, k.history.readings = k.held.max(held), append(k.history.readings, held.extra)
	return err
}

// finish takes the last reading.
func (k *campaign) finish(ctx context.Context, live int64) error {
	if k.freeing == byDriver {
		time.Sleep(quietTime)
	}
	held, err := k.rig.gauge.footprint(ctx, live)
	k.held, k.history.end = k.held.max(held), held.extra
	return err
}

// rotations stands in for element.values, which would take longer than the rest of
// a step. It works each series out once, and starts it one element later every round.
type rotations struct {
	element *element
	twice   map[series][]byte
}

func (r rotations) of(s series) []byte {
	first, length := s.round%period, s.length
	s.round, s.length = 0, period
	if r.twice[s] == nil {
		values := r.element.values(s)
		r.twice[s] = append(values, values...)
	}
	width := r.element.Size()
	return r.twice[s][first*width:][:length*width]
}
