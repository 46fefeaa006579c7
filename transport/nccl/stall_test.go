package nccl_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/gpu"
	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/cuda/cudasim"
	"github.com/gorun-hpc/gorun/internal/nccl"
	"github.com/gorun-hpc/gorun/internal/nccl/ncclsim"
	"github.com/gorun-hpc/gorun/internal/nccl/nccltest"
	"github.com/gorun-hpc/gorun/internal/ranktest"
)

// A stallingDriver has a Free that, like the real one, waits for NCCL's kernel and
// meanwhile lets no other thread queue work.
type stallingDriver struct {
	ncclsim.Driver
	freeing sync.RWMutex
	stream  atomic.Uintptr // NCCL's
}

type spyingLibrary struct {
	nccl.Library
	driver *stallingDriver
}

func (d *stallingDriver) NCCL() nccl.Library { return spyingLibrary{d.Driver.NCCL(), d} }

func (l spyingLibrary) Launch(c cuda.Context, comm nccl.Comm, s cuda.Stream, operations []nccl.Operation) error {
	l.driver.stream.Store(uintptr(s))
	return l.Library.Launch(c, comm, s, operations)
}

func (d *stallingDriver) Free(c cuda.Context, p cuda.Ptr) error {
	d.freeing.Lock()
	defer d.freeing.Unlock()
	return errors.Join(d.SyncStream(c, cuda.Stream(d.stream.Load())), d.Driver.Free(c, p))
}

func (d *stallingDriver) Copy(c cuda.Context, dst, src cuda.Ptr, bytes int, s cuda.Stream) error {
	d.freeing.RLock()
	defer d.freeing.RUnlock()
	return d.Driver.Copy(c, dst, src, bytes, s)
}

// Rank 0 frees memory and copies a message while its kernel waits for rank 1's,
// which never comes.
func TestAFreeBehindTheKernelCannotKeepItFromBeingAborted(t *testing.T) {
	const settle, farewell = 100 * time.Millisecond, "survived"
	for name, test := range map[string]struct {
		free func(*gpu.Device, gpu.Ptr) error
		dies bool // rank 1 does, and else it gives up
	}{
		"ours": {free: func(d *gpu.Device, p gpu.Ptr) error {
			// As from gpu.Open, it is another value for the same context.
			return (*gpu.Device)(must(cuda.Open((*cuda.Device)(d).Driver(), 0))).Free(p)
		}},
		"another library's": {dies: true, free: func(d *gpu.Device, p gpu.Ptr) error {
			inner := (*cuda.Device)(d)
			return inner.Driver().Free(inner.Context(), cuda.Ptr(p))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			machine := cudasim.NewMachine(cudasim.Options{})
			defineGate(machine)
			driver := &stallingDriver{Driver: ncclsim.Driver{Process: machine.NewProcess(), Network: ncclsim.New(ncclsim.Options{Remote: true})}}
			job := ranks(2, forced, collective.WithPretendGPUPerRank(true), withDriver(driver))
			rank := func(ctx context.Context, c *collective.Comm) error {
				p := newPipeline(must(c.Dup(ctx)))
				spare, words := must(p.device.Alloc(8)), collective.Device[byte](must(p.device.Alloc(2)), 2)
				request, err := p.stall(ctx, 1)
				if err := errors.Join(err, c.Barrier(ctx)); err != nil {
					return err
				}
				if c.Rank() == 1 {
					if time.Sleep(3 * settle); test.dies {
						os.Exit(0)
					}
					patience, cancel := context.WithCancel(ctx)
					cancel()
					time.AfterFunc(settle, func() { p.setGate(1) })
					return ranktest.Expect(collective.Waitall(patience, request), collective.ErrRevoked)
				}
				var freeing errgroup.Group
				freeing.Go(func() error { return test.free(p.device, spare) })
				time.Sleep(settle)
				_ = collective.Waitall(ctx, c.Isend(words.Sub(0, 1), 0, 0), c.Irecv(words.Sub(1, 2), 0, 0)) // a death may fail it
				defer fmt.Println(farewell)
				return errors.Join(ranktest.Expect(collective.Waitall(ctx, request), collective.ErrRevoked), freeing.Wait())
			}
			output, err := job.Launch(t, func() {
				time.AfterFunc(15*time.Second, func() { panic("hung") })
				collective.Main(rank, job.Options...)
			})
			if err != nil || !strings.Contains(output, farewell) {
				t.Errorf("%v\n%s", err, output)
			}
		})
	}
}

// Between goroutines NCCL writes straight to a peer's buffer.
func TestACancelledCallOutlastsItsPeersKernel(t *testing.T) {
	var opened atomic.Bool
	nccltest.Simulated(t, gated(ranks(2, forced)), ncclsim.Options{}, func(ctx context.Context, c *collective.Comm) error {
		p := newPipeline(must(c.Dup(ctx)))
		request, err := p.stall(ctx, 1)
		if err := errors.Join(err, c.Barrier(ctx)); err != nil {
			return err
		}
		patience, cancel := context.WithCancel(ctx)
		defer cancel()
		if c.Rank() == 0 {
			cancel()
		} else {
			time.Sleep(100 * time.Millisecond) // for rank 0's call to end too soon
			opened.Store(true)
			p.setGate(1)
		}
		return errors.Join(ranktest.Expect(collective.Waitall(patience, request), collective.ErrRevoked),
			equal("rank 1's gate had opened", opened.Load(), true), p.close())
	})
}
