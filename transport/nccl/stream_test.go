package nccl_test

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/gpu"
	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/cuda/cudasim"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/nccl/nccltest"
	"github.com/gorun-hpc/gorun/internal/ranktest"
)

// gatePTX holds a kernel that waits until *flag is not 0, and then sets *dst to
// *src. It gives up after 20 s, so that a failing test leaves the GPU usable.
const gatePTX = `
.version 6.3
.target sm_75
.address_size 64

.visible .entry gate(.param .u64 flag, .param .u64 dst, .param .u64 src)
{
	.reg .u64 %flag, %dst, %src, %end, %now;
	.reg .u32 %word;
	.reg .pred %late, %shut;
	ld.param.u64 %flag, [flag];
	ld.param.u64 %dst, [dst];
	ld.param.u64 %src, [src];
	mov.u64 %end, %globaltimer;
	add.u64 %end, %end, 20000000000;
again:
	mov.u64 %now, %globaltimer;
	setp.gt.u64 %late, %now, %end;
	@%late ret;
	ld.volatile.u32 %word, [%flag];
	setp.eq.u32 %shut, %word, 0;
	@%shut bra again;
	ld.u32 %word, [%src];
	st.u32 [%dst], %word;
	ret;
}
`

func defineGate(m *cudasim.Machine) {
	m.Define("gate", func(l *cudasim.Launch) error {
		word := func(i int) *uint32 {
			return &elem.View[uint32](must(l.Memory(cuda.Ptr(binary.LittleEndian.Uint64(l.Params[8*i:])), 4)))[0]
		}
		if eventually(func() error { return equal("the flag", atomic.LoadUint32(word(0)), 1) }) == nil {
			*word(1) = *word(2)
		}
		return nil
	})
}

// A pipeline is a kernel that writes an Allreduce's input once its gate opens,
// and a kernel on another stream that reads the output.
type pipeline struct {
	comm               *collective.Comm
	device             *gpu.Device
	module             *gpu.Module
	kernel             *gpu.Kernel
	producer, consumer gpu.Stream
	flags              []byte  // pinned: the gate, and one that is always open
	words              gpu.Ptr // the source, the Allreduce's input and output, and the result
}

func gated(job ranktest.Job) ranktest.Job {
	job.Define = defineGate
	return job
}

// newPipeline leaves the gate open.
func newPipeline(c *collective.Comm) *pipeline {
	d := must(c.GPU())
	inner := (*cuda.Device)(d)
	p := &pipeline{
		comm: c, device: d, module: must(d.LoadPTX(gatePTX)), producer: must(d.NewStream()), consumer: must(d.NewStream()),
		flags: must(inner.Driver().AllocPinned(inner.Context(), 8)), words: must(d.Alloc(16)),
	}
	p.kernel = must(p.module.Kernel("gate"))
	copy(elem.View[uint32](p.flags), []uint32{1, 1})
	return p
}

func (p *pipeline) gate() *uint32 { return &elem.View[uint32](p.flags)[0] }

func (p *pipeline) setGate(open uint32) { atomic.StoreUint32(p.gate(), open) }

func (p *pipeline) queueCopy(s gpu.Stream, flag, dst, src gpu.Ptr) error {
	flags, one := gpu.Ptr(elem.AddressOf(p.flags)), gpu.Dim{X: 1}
	return p.kernel.Launch(s, one, one, gpu.Pointer(flags+4*flag), gpu.Pointer(p.words+4*dst), gpu.Pointer(p.words+4*src))
}

// start queues all three stages, on a source of 1.
func (p *pipeline) start(ctx context.Context) (*collective.Request, error) {
	if err := errors.Join(gpu.Upload(p.device, p.words, []int32{1, 0, 0, 0}), p.queueCopy(p.producer, 0, 1, 0)); err != nil {
		return nil, err
	}
	words := collective.Device[int32](p.words, 4).On(p.producer)
	request := p.comm.Iallreduce(words.Sub(1, 2), words.Sub(2, 3), collective.Sum)
	return request, errors.Join(request.WaitOn(ctx, p.consumer), p.queueCopy(p.consumer, 1, 3, 2))
}

// finish checks what the last kernel saw.
func (p *pipeline) finish(ctx context.Context, request *collective.Request) error {
	words, size := make([]int32, 4), int32(p.comm.Size())
	err := errors.Join(p.device.Sync(p.consumer), gpu.Download(p.device, words, p.words), collective.Waitall(ctx, request))
	return errors.Join(err, equal("the words", [4]int32(words), [4]int32{1, 1, size, size}))
}

// warm runs the pipeline once. Making a communicator, or loading a kernel, may
// wait for all other kernels.
func (p *pipeline) warm(ctx context.Context) error {
	request, err := p.start(ctx)
	if err != nil {
		return err
	}
	return p.finish(ctx, request)
}

func (p *pipeline) close() error {
	d, inner := p.device, (*cuda.Device)(p.device)
	return errors.Join(d.Sync(p.producer), d.Sync(p.consumer), d.DestroyStream(p.producer), d.DestroyStream(p.consumer),
		p.module.Close(), d.Free(p.words), inner.Driver().FreePinned(inner.Context(), p.flags))
}

// stall leaves every rank's kernel on its stream, and the victims' behind a shut gate.
func (p *pipeline) stall(ctx context.Context, victims ...int) (*collective.Request, error) {
	if slices.Contains(victims, p.comm.Rank()) {
		p.setGate(0)
	}
	return p.start(ctx)
}

// The gates open only after WaitOn has returned.
func TestStreamsFollowEachOtherWithoutTheHost(t *testing.T) {
	nccltest.OnNCCL(t, gated(ranks(2)), func(ctx context.Context, c *collective.Comm) error {
		p := newPipeline(c)
		if err := p.warm(ctx); err != nil {
			return err
		}
		request, err := p.stall(ctx, 0, 1)
		time.Sleep(50 * time.Millisecond) // for a kernel that does not wait to overtake
		p.setGate(1)
		return errors.Join(err, p.finish(ctx, request), p.close())
	})
}
