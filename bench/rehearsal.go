package main

import (
	"context"
	"fmt"
	"slices"
)

// rehearsalBytes is enough for copies and kernels to take the paths of large messages.
const rehearsalBytes = 1 << 20

// rehearse plays every pattern briefly on device memory m, and says how much GPU
// memory stays taken after Close. A process pays that once, when the driver first
// copies or launches, so it would otherwise burden whichever row came first.
func (b *bench) rehearse(ctx context.Context, m *memory) error {
	brief := *b.options
	sizes := b.sizes.all()
	brief.sizes.list = slices.Compact([]int{min(slices.Min(sizes), rehearsalBytes), min(slices.Max(sizes), rehearsalBytes)})
	brief.warmup, brief.calls, brief.steps, brief.frees = 0, 1, 2, []freeing{byGorun}

	var before, wrong int64
	err := b.inRig(ctx, &brief, m, func(ctx context.Context, s *rig) error {
		for _, p := range s.patterns {
			if p.extra() {
				p = halo // which is all that it sends
			}
			err := s.measureAll(ctx, p, func(r result) error {
				before, wrong = s.gauge.baseline, wrong+r.wrong
				return nil
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return b.inRig(ctx, &brief, m, func(_ context.Context, s *rig) error {
		if s.comm.Rank() != 0 {
			return nil
		}
		remark := fmt.Sprintf("# first use of %v took %.1f MiB of GPU memory that outlives Close; no row counts it\n",
			m, mebibytes(s.gauge.baseline-before))
		if b.wrong += wrong; wrong > 0 {
			remark += fmt.Sprintf("# first use of %v gave %d wrong elements\n", m, wrong)
		}
		out := b.stdout
		if b.csv {
			out = b.stderr
		}
		_, err := fmt.Fprint(out, remark)
		return err
	})
}
