package engine

import (
	"context"

	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/transport"
)

// WaitOn returns once later work on s will follow r: when r is done, or when
// all that is left of it is queued on the GPU. The end of ctx cancels nothing.
func (r *Request) WaitOn(ctx context.Context, s cuda.Stream) error {
	if r.group == nil {
		return r.err
	}
	e := r.group.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	if r.done {
		return r.err
	}
	return r.group.watch(ctx, r, func() (transport.State, error) {
		if r.done {
			return transport.Done, r.err
		}
		if b, event := r.onGPU(); event != 0 {
			return transport.Done, e.gpu.follow(&Buffer{Buffer: b, Stream: s}, cuda.Event(event))
		}
		return transport.Waiting, nil
	})
}

// onGPU returns a buffer of r and the event behind the rest of r's work, if it has one yet.
func (r *Request) onGPU() (b transport.Buffer, _ transport.Event) {
	var task transport.Task
	switch {
	case r.transfer != nil:
		b, task = r.buffer.Buffer, r.transfer.copy
	case r.run != nil && r.run.err == nil:
		if b, task = r.run.call.Recv, r.run.task; b.Len() == 0 {
			b = r.run.call.Send
		}
	}
	if q, ok := task.(transport.Queued); ok && b.OnDevice() {
		return b, q.Event()
	}
	return b, 0
}
