package engine

import (
	"context"
	"errors"
)

var errOtherHalf = errors.New("the other half of the call failed")

// Sendrecv is a Send and a Recv at once. If either buffer is unusable, neither starts.
// Once one has failed, the other is cancelled if it is still unmatched after Grace.
func (g *Group) Sendrecv(ctx context.Context, out *Buffer, dest, sendTag int, in *Buffer, source, recvTag int) (status Status, sendErr, recvErr error) {
	if ctx.Err() != nil {
		return Status{}, contextError(ctx), nil
	}
	e := g.engine
	outReady, err := e.gpu.admit(out)
	if err != nil {
		return Status{}, err, nil
	}
	inReady, err := e.gpu.admit(in)
	if err != nil {
		outReady.release()
		return Status{}, nil, err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	var send *Request
	if !g.sendAtOnce(out, dest, sendTag) {
		send = e.spareRequests.get()
		g.startSend(send, out, outReady, dest, sendTag)
	}
	recv := e.spareRequests.get()
	g.startRecv(recv, in, inReady, source, recvTag)
	if send != nil {
		if e.awaitEither(ctx, send, recv); send.err != nil || recv.err != nil {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeoutCause(ctx, Grace, errOtherHalf)
			defer cancel()
		}
	}
	status, recvErr = e.settle(ctx, recv)
	if send != nil {
		_, sendErr = e.settle(ctx, send)
	}
	return status, sendErr, recvErr
}

// awaitEither returns once a or b is done, or ctx has ended.
func (e *Engine) awaitEither(ctx context.Context, a, b *Request) {
	e.mu.Unlock()
	defer e.mu.Lock()
	both := [...]*Request{a, b}
	_, _ = Waitany(ctx, len(both), func(i int) *Request { return both[i] }) // the caller waits for both anyway
}
