package main

import (
	"cmp"
	"context"
	"log"
	"time"

	"github.com/gorun-hpc/gorun/collective"
)

const (
	haloTag = iota
	fieldTag
)

type result struct {
	steps    int
	residual float64
	elapsed  time.Duration
}

// solve steps s until the residual is below the tolerance or the steps run out.
func solve(ctx context.Context, c *collective.Comm, s slab, opts options, out *log.Logger) (r result, err error) {
	if err := c.Barrier(ctx); err != nil { // keeps the setup of slower ranks off the clock
		return r, err
	}
	start := time.Now()
	for r.steps < opts.steps {
		if err := step(ctx, c, s, opts.width()); err != nil {
			return r, err
		}
		r.steps++

		if r.steps%opts.interval == 0 || r.steps == opts.steps {
			if r.residual, err = s.residual(ctx, c); err != nil {
				return r, err
			}
			out.Printf("step %6d   t = %.3e   residual %.3e", r.steps, opts.time(r.steps), r.residual)
			if r.residual < opts.tolerance {
				break
			}
		}
	}
	r.elapsed = time.Since(start)
	return r, nil
}

// step advances s by one time step. Only its first and last rows need the halos, so
// it computes those between them while the halos travel.
func step(ctx context.Context, c *collective.Comm, s slab, width int) (err error) {
	u := s.buffer()
	last := u.Len()/width - 2

	// On a GPU, a transfer starts after the work already queued on its buffer's stream.
	// Posted here, it waits for the step before but not for this one's interior.
	exchange := postExchange(c, u, width)
	// Even after WaitOn, only Wait gives the buffers back.
	defer func() { err = cmp.Or(err, collective.Waitall(ctx, exchange...)) }()

	if err := s.begin(); err != nil {
		return err
	}
	if last > 2 {
		if err := s.update(2, last); err != nil {
			return err
		}
	}
	if err := s.follow(ctx, exchange); err != nil {
		return err
	}
	if err := s.update(1, 2); err != nil || last == 1 {
		return err
	}
	return s.update(last, last+1)
}

// postExchange starts to send the edge rows of u to the neighbours, and to receive theirs.
func postExchange(c *collective.Comm, u collective.Buffer, width int) []*collective.Request {
	above, below := c.Rank()-1, c.Rank()+1
	if above < 0 {
		above = collective.ProcNull
	}
	if below == c.Size() {
		below = collective.ProcNull
	}
	row := func(i int) collective.Buffer { return u.Sub(i*width, (i+1)*width) }
	last := u.Len()/width - 1
	return []*collective.Request{
		c.Irecv(row(0), above, haloTag),
		c.Irecv(row(last), below, haloTag),
		c.Isend(row(1), above, haloTag),
		c.Isend(row(last-1), below, haloTag),
	}
}

// collect returns the whole field, boundary included, on rank 0 and nil on the
// others. Gather would need slabs of equal size.
func collect(ctx context.Context, c *collective.Comm, s slab, g grid) ([]float64, error) {
	u, err := s.values()
	if err != nil {
		return nil, err
	}
	width := g.width()
	own := u[width : len(u)-width]
	if c.Rank() != 0 {
		return nil, c.Send(ctx, collective.Slice(own), 0, fieldTag)
	}
	field := make([]float64, width*width)
	copy(field[width:], own)
	for rank := 1; rank < c.Size(); rank++ {
		lo, hi := g.share(rank, c.Size())
		if _, err := c.Recv(ctx, collective.Slice(field[lo*width:hi*width]), rank, fieldTag); err != nil {
			return nil, err
		}
	}
	return field, nil
}
