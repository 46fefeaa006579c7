package engine

import (
	"cmp"
	"context"
	"math"
)

// privateTag marks the engine's own messages. It is beyond the program's tags, and
// AnyTag does not match it. One is enough: a group runs one collective at a time,
// and a copy starts both of its ends at once.
const privateTag = math.MaxInt32 + 1

// sendPrivately starts a send. It returns nil if that is already over.
func (g *Group) sendPrivately(b *Buffer, ready fence, dest int) *Request {
	if g.sendAtOnce(b, dest, privateTag) {
		return nil
	}
	r := g.engine.spareRequests.get()
	g.startSend(r, b, ready, dest, privateTag)
	return r
}

func (g *Group) recvPrivately(b *Buffer, ready fence, source int) *Request {
	r := g.engine.spareRequests.get()
	g.startRecv(r, b, ready, source, privateTag)
	return r
}

// Copy copies src to dst, in whatever memory they are. Once begun it runs to its end.
func (g *Group) Copy(ctx context.Context, dst, src *Buffer) error {
	if ctx.Err() != nil {
		return contextError(ctx)
	}
	e := g.engine
	srcReady, err := e.gpu.admit(src)
	if err != nil {
		return err
	}
	dstReady, err := e.gpu.admit(dst)
	if err != nil {
		srcReady.release()
		return err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	recv, send := g.recvPrivately(dst, dstReady, g.rank), g.sendPrivately(src, srcReady, g.rank)
	if send != nil {
		_, err = e.settle(context.Background(), send)
	}
	_, recvErr := e.settle(context.Background(), recv)
	return cmp.Or(recvErr, err)
}

// recycle keeps a private request that is done for the next.
func (e *Engine) recycle(r *Request) {
	*r = Request{}
	e.spareRequests.put(r)
}
