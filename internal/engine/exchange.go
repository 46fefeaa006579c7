package engine

import (
	"context"
	"fmt"
	"math"

	"github.com/gorun-hpc/gorun/internal/errs"
	"github.com/gorun-hpc/gorun/transport"
)

// An exchange is one message to and from each neighbour on a grid. Each exchange of a
// group has a tag of its own above privateTag, so they cannot overtake each other.
//
// A rank that has refused its arguments, or lacks what it was to pass on, sends empty
// messages and receives into empty buffers. So its neighbours get an error, and
// nothing is left waiting.
type exchange struct {
	watch
	axes    []Axis
	started int // how many of them
	flying  []leg
	tag     int
	err     error // the first
}

// exchangeTags is how many tags a frame can hold above privateTag.
const exchangeTags = math.MaxUint32 - privateTag

// Axis is an exchange's part along one axis.
type Axis struct {
	Sides   [2]Side // lower and upper
	Follows bool    // it starts only when those before it are over
}

// Side is what an exchange has for one neighbour, who may be ProcNull.
type Side struct {
	Rank       int
	Send, Recv Buffer
	fences     [2]fence
}

// A leg is a send or a receive of an exchange.
type leg struct {
	*Request
	axis int
}

// Exchange runs an exchange. If refusal is not nil it only takes its turn, and returns that.
func (g *Group) Exchange(ctx context.Context, axes []Axis, refusal error) error {
	e := g.engine
	refusal = g.admitAxes(axes, refusal)
	e.mu.Lock()
	defer e.mu.Unlock()
	if refusal != nil {
		g.startExchange(axes)
		e.leave()
		return refusal
	}
	if ctx.Err() != nil {
		g.revoke(contextError(ctx))
	}
	x := g.startExchange(axes)
	e.await(ctx, &x.request)
	err := x.request.err
	*x = exchange{watch: watch{poll: x.poll}, axes: x.axes[:0], flying: x.flying}
	e.spareExchanges.put(x)
	return err
}

// Iexchange starts an Exchange. It returns an error only if that is refused.
func (g *Group) Iexchange(axes []Axis, refusal error) (*Request, error) {
	e := g.engine
	refusal = g.admitAxes(axes, refusal)
	e.mu.Lock()
	defer e.mu.Unlock()
	x := g.startExchange(axes)
	e.leave()
	return &x.request, refusal
}

// admitAxes sets the fences of the buffers, or else empties them all and returns why.
// It runs without the lock.
func (g *Group) admitAxes(axes []Axis, err error) error {
	for i := 0; i < 2*len(axes) && err == nil; i++ {
		s := &axes[i/2].Sides[i%2]
		if s.fences[0], err = g.engine.gpu.admit(&s.Send); err == nil {
			s.fences[1], err = g.engine.gpu.admit(&s.Recv)
		}
	}
	if err != nil {
		emptyAxes(axes)
	}
	return err
}

func emptyAxes(axes []Axis) {
	for i := range 2 * len(axes) {
		s := &axes[i/2].Sides[i%2]
		s.fences[0].release()
		s.fences[1].release()
		*s, axes[i/2].Follows = Side{Rank: s.Rank}, false
	}
}

func (g *Group) startExchange(axes []Axis) *exchange {
	x := g.engine.spareExchanges.get()
	if x.poll == nil {
		x.poll = x.advance
	}
	x.axes, x.tag = append(x.axes, axes...), privateTag+1+g.exchanges%exchangeTags
	g.exchanges++
	x.request.begin(g)
	x.request.watch, x.request.op.Exchange = &x.watch, true
	if g.err != nil {
		// Only a poll would end it otherwise, and the links may be closed.
		emptyAxes(x.axes)
		x.request.finish(g.err)
		return x
	}
	g.engine.watches.push(&x.node, &x.watch)
	x.startAxes()
	return x
}

// startAxes starts the next axis, and those that may go with it.
func (x *exchange) startAxes() {
	g := x.request.group
	for first := x.started; x.started < len(x.axes) && (x.started == first || !x.axes[x.started].Follows); x.started++ {
		sides := &x.axes[x.started].Sides
		// Both neighbours may be one rank. What it sends first, downwards, comes from above.
		for _, s := range [...]*Side{&sides[1], &sides[0]} {
			if s.Rank != ProcNull {
				g.startRecv(x.newRequest(), &s.Recv, s.fences[1], s.Rank, x.tag)
			}
		}
		for _, s := range [...]*Side{&sides[0], &sides[1]} {
			if s.Rank != ProcNull && !g.sendAtOnce(&s.Send, s.Rank, x.tag) {
				g.startSend(x.newRequest(), &s.Send, s.fences[0], s.Rank, x.tag)
			}
		}
		*sides = [2]Side{}
	}
}

func (x *exchange) newRequest() *Request {
	r := x.request.group.engine.spareRequests.get()
	x.flying = append(x.flying, leg{r, x.started})
	return r
}

func (x *exchange) advance() (transport.State, error) {
	for _, r := range x.flying {
		if !r.done {
			return transport.Waiting, nil
		}
	}
	for _, r := range x.flying {
		if r.err != nil && x.err == nil {
			x.err = fmt.Errorf("axis %d: %w", r.axis, r.err)
		}
		x.request.group.engine.recycle(r.Request)
	}
	clear(x.flying)
	if x.flying = x.flying[:0]; x.started == len(x.axes) {
		return transport.Done, x.err
	}
	if x.err != nil {
		emptyAxes(x.axes[x.started:])
	}
	x.startAxes()
	return transport.Moved, nil
}

// holdsExactly is holds for a message of an exchange.
func (b *Buffer) holdsExactly(m envelope) error {
	switch {
	case m.size == b.Len() && !b.clashes(m):
		return nil
	case m.size == 0:
		return fmt.Errorf("%w: rank %d sent nothing, as it does if its call has failed, and the buffer holds %d %v",
			errs.ErrMismatch, m.source, b.Type.Count(b.Len()), b.Type)
	default:
		return fmt.Errorf("%w: rank %d sent %d %v, and the buffer holds %d %v",
			errs.ErrMismatch, m.source, m.elem.Count(m.size), m.elem, b.Type.Count(b.Len()), b.Type)
	}
}
