// Example communicates memory that gorgonia.org/cu allocates in a context of its
// own and fills on a stream of its own, and fails unless the results are right.
//
//	gorun -n 2 gorgonia-example
package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"

	"gorgonia.org/cu"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/gpu"
	"github.com/gorun-hpc/gorun/interop/gorgonia"
)

const count = 16 << 20

func main() { collective.Main(run) }

func run(ctx context.Context, c *collective.Comm) (err error) {
	device, err := gorgonia.Device(c)
	if err != nil {
		return err
	}
	// cu works in the context that is current on the calling thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	own, err := device.MakeContext(cu.SchedAuto)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, own.Destroy()) }()

	stream, streamErr := cu.MakeStream(cu.NonBlocking)
	mine, mineErr := cu.MemAlloc(4 * count)
	theirs, theirsErr := cu.MemAlloc(4 * count)
	if err := errors.Join(streamErr, mineErr, theirsErr); err != nil {
		return err
	}
	return errors.Join(communicate(ctx, c, mine, theirs, stream), gorgonia.Free(c, mine), gorgonia.Free(c, theirs), stream.Destroy())
}

func communicate(ctx context.Context, c *collective.Comm, mine, theirs cu.DevicePtr, stream cu.Stream) error {
	rank, size := c.Rank(), c.Size()
	left, right := (rank+size-1)%size, (rank+1)%size
	send := gorgonia.Buffer[uint32](mine, count).On(gorgonia.Stream(stream))
	recv := gorgonia.Buffer[uint32](theirs, count).On(gorgonia.Stream(stream))

	// Nothing here waits for the stream: gorun does.
	if err := fillSlowly(mine, uint(100+rank), stream); err != nil {
		return err
	}
	if err := collective.Waitall(ctx, c.Isend(send, right, 0), c.Irecv(recv, left, 0)); err != nil {
		return err
	}
	if err := check(c, "the message", theirs, uint32(100+left)); err != nil {
		return err
	}

	if err := fillSlowly(mine, uint(1+rank), stream); err != nil {
		return err
	}
	if err := c.Allreduce(ctx, send, recv, collective.Sum); err != nil {
		return err
	}
	return check(c, "the sum", theirs, uint32(size*(size+1)/2))
}

// fillSlowly stands for a computation: it queues many wrong values before the right one.
func fillSlowly(p cu.DevicePtr, value uint, stream cu.Stream) error {
	for offBy := uint(500); offBy > 0; offBy-- {
		if err := cu.MemsetD32Async(p, value+offBy, count, stream); err != nil {
			return err
		}
	}
	return cu.MemsetD32Async(p, value, count, stream)
}

func check(c *collective.Comm, what string, p cu.DevicePtr, want uint32) error {
	d, err := c.GPU()
	if err != nil {
		return err
	}
	got := make([]uint32, count)
	if err := gpu.Download(d, got, gpu.Ptr(p)); err != nil {
		return err
	}
	if i := slices.IndexFunc(got, func(v uint32) bool { return v != want }); i >= 0 {
		return fmt.Errorf("element %d of %s is %d, want %d", i, what, got[i], want)
	}
	fmt.Printf("rank %d: all %d elements of %s are %d\n", c.Rank(), count, what, want)
	return nil
}
