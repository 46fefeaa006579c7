package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/ranktest"
)

const cueTag = 99

// A watchedSlab runs each update at once, even on a GPU, and passes the interior one to around.
type watchedSlab struct {
	slab
	around func(update func() error) error
}

func (s watchedSlab) update(lo, hi int) error {
	update := func() error {
		err := s.slab.update(lo, hi)
		_, ran := s.values()
		return errors.Join(err, ran)
	}
	if lo != 2 {
		return update()
	}
	return s.around(update)
}

// Rank 0's interior does not start until rank 1 has its edge row, and rank 1 keeps
// the answer back until that interior is computed. So the step can end only if the
// interior lies wholly within the exchange.
func overlap(device string) ranktest.Func {
	return func(ctx context.Context, c *collective.Comm) (err error) {
		opts := options{grid: grid{12}, steps: 1, interval: 1, device: device}
		s, err := newSlab(ctx, c, opts, quiet)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, s.close()) }()
		ctx, cancel := context.WithTimeoutCause(ctx, time.Minute, errors.New("the interior and the exchange do not overlap"))
		defer cancel()
		w, cue := opts.width(), collective.Buffer{}
		recv := func(b collective.Buffer, tag int) error {
			_, err := c.Recv(ctx, b, 1-c.Rank(), tag)
			return err
		}
		if u := s.buffer(); c.Rank() == 1 {
			return errors.Join(recv(u.Sub(0, w), haloTag), c.Send(ctx, cue, 0, cueTag),
				recv(cue, cueTag), c.Send(ctx, u.Sub(w, 2*w), 0, haloTag))
		}

		want, _ := reference(opts)
		check := func(lo, hi int) error {
			got, err := s.values()
			if err == nil && !slices.Equal(got[lo*w:hi*w], want[lo*w:hi*w]) {
				err = fmt.Errorf("rows [%d, %d) are not those of the next step", lo, hi)
			}
			return err
		}
		_, end := opts.share(0, 2)
		watched := watchedSlab{s, func(update func() error) error {
			return errors.Join(recv(cue, cueTag), update(), check(2, end-1), c.Send(ctx, cue, 1, cueTag))
		}}
		return errors.Join(step(ctx, c, watched, w), check(1, end))
	}
}

func TestInteriorOverlapsTheExchange(t *testing.T) {
	job := ranktest.Job{Ranks: 2, Define: defineStencil}
	t.Run("cpu", func(t *testing.T) { job.Goroutines(t, overlap("cpu")) })
	t.Run("gpu", func(t *testing.T) { job.OnGPUProcesses(t, overlap("gpu")) })
}
