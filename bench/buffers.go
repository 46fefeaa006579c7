package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/gorun-hpc/gorun/gpu"
)

// buffers are a rank's allocations for one measurement.
type buffers struct {
	bytes      int // in each
	send, recv region
	master     region // what --rewrite copies to send
	driverCost int64  // the GPU memory that they took, over all ranks
}

// buffersPerRank returns how many regions of a buffers are in use.
func (o *options) buffersPerRank() int {
	if o.rewrite {
		return 3
	}
	return 2
}

func (b *buffers) regions() []*region { return []*region{&b.send, &b.recv, &b.master} }

func (b *buffers) free(how freeing) (err error) {
	for _, r := range b.regions() {
		err = errors.Join(err, how.free(r))
	}
	return err
}

// withBuffers calls use with new buffers that fit c, and frees them.
func (s *rig) withBuffers(ctx context.Context, c cell, use func(*buffers) error) (err error) {
	b := &buffers{bytes: c.size * c.pattern.room(s.comm.Rank(), s.comm.Size(), s.root)}
	defer func() { err = errors.Join(err, b.free(c.freeing)) }()
	allocate := s.allocate
	if c.pattern.oneAllocation {
		allocate = s.allocateTogether
	}

	// The driver rounds allocations up, so only it can say what they cost.
	before, err := s.gauge.used(ctx)
	if err != nil {
		return err
	}
	if err := agree(ctx, s.comm, allocate(b)); err != nil {
		return err
	}
	after, err := s.gauge.used(ctx)
	if err != nil {
		return err
	}
	b.driverCost = after - before
	return use(b)
}

func (s *rig) allocate(b *buffers) (err error) {
	for _, r := range b.regions()[:s.buffersPerRank()] {
		if *r, err = s.memory.allocate(s.comm, b.bytes); err != nil {
			return fmt.Errorf("allocating %s: %w", formatSize(b.bytes), err)
		}
	}
	return nil
}

// allocateTogether cuts b's regions from one device allocation, which send owns.
func (s *rig) allocateTogether(b *buffers) (err error) {
	const alignment = 256 // that of cuMemAlloc
	stride := (b.bytes + alignment - 1) / alignment * alignment
	bytes := stride * s.buffersPerRank()
	if b.send, err = allocateDevice(s.comm, bytes); err != nil {
		return fmt.Errorf("allocating %s: %w", formatSize(bytes), err)
	}
	for i, r := range b.regions()[1:s.buffersPerRank()] {
		*r = region{device: b.send.device, ptr: b.send.ptr + gpu.Ptr((i+1)*stride)}
	}
	return nil
}
