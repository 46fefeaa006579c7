package main

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/gorun-hpc/gorun/collective"
)

type rankFunc = func(context.Context, *collective.Comm) error

// A bench is one run of the program. Only rank 0 prints, or changes its fields.
type bench struct {
	*options
	// connect runs body on a new Comm. The GPU mode is fixed for a Comm's life.
	connect        func(ctx context.Context, body rankFunc, opts ...collective.Option) error
	stdout, stderr io.Writer

	format format
	wrong  int64
}

func (b *bench) run(ctx context.Context) error {
	b.format = newFormat(b.options)
	err := b.connect(ctx, func(ctx context.Context, c *collective.Comm) error {
		job, err := b.preflight(ctx, c)
		if err != nil || c.Rank() != 0 {
			return err
		}
		_, err = io.WriteString(b.stdout, b.format.heading(job))
		return err
	})
	if err != nil {
		return err
	}
	// Staged goes first, so that aware is charged only with what it adds.
	for _, m := range []*memory{stagedMemory, awareMemory} {
		if slices.Contains(b.memories, m) {
			if err := b.rehearse(ctx, m); err != nil {
				return err
			}
		}
	}
	// With a Comm for each table, none is charged with memory that another took.
	for _, p := range b.patterns {
		for _, m := range b.memories {
			if !p.runsOn(m) {
				continue
			}
			err := b.inRig(ctx, b.options, m, func(ctx context.Context, s *rig) error {
				return s.measureAll(ctx, p, b.print)
			})
			if err != nil {
				return err
			}
		}
	}
	if b.wrong > 0 {
		return fmt.Errorf("%d elements were wrong", b.wrong)
	}
	return nil
}

func (b *bench) inRig(ctx context.Context, o *options, m *memory, body func(context.Context, *rig) error) error {
	return b.connect(ctx, func(ctx context.Context, c *collective.Comm) error {
		s, err := newRig(ctx, c, o, m)
		if err != nil {
			return err
		}
		return body(ctx, s)
	}, m.commOptions()...)
}

func (b *bench) print(r result) error {
	b.wrong += r.wrong
	if _, err := io.WriteString(b.stdout, b.format.row(r)); err != nil {
		return err
	}
	return b.series.add(r)
}

// cells lists what to measure of p.
func (o *options) cells(p *pattern) []cell {
	if p.empty {
		return []cell{{pattern: p, element: o.elements[0]}}
	}
	elements, ops, sizes, frees := o.elements, []reduction{{}}, o.sizes.all(), []freeing{""}
	if p.reduces {
		ops = o.ops
	}
	if p.campaign != nil {
		sizes, frees = []int{slices.Max(sizes)}, o.frees
	}
	if p.extra() {
		elements = elements[:1]
	}
	if p.timesReturn {
		frees = []freeing{byDriver}
	}
	var cells []cell
	for _, e := range elements {
		for _, op := range ops {
			if p.reduces && !op.Fits(e.Type) {
				continue
			}
			for _, size := range sizes {
				for _, how := range frees {
					cells = append(cells, cell{p, e, op, size, how})
				}
			}
		}
	}
	return cells
}
