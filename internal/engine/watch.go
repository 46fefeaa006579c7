package engine

import (
	"context"

	"github.com/gorun-hpc/gorun/transport"
)

// A watch is a wait for something other than the end of an operation.
type watch struct {
	node[watch]
	request Request
	subject *Request // the operation that it depends on, if any
	poll    func() (transport.State, error)
}

// watch makes progress until poll reports Done or ctx ends.
func (g *Group) watch(ctx context.Context, subject *Request, poll func() (transport.State, error)) error {
	e := g.engine
	w := &watch{subject: subject, poll: poll}
	w.request.begin(g)
	w.request.watch = w
	e.watches.push(&w.node, w)
	e.await(ctx, &w.request)
	return w.request.err
}

// drain makes progress until reached reports true.
func (g *Group) drain(reached func() bool) {
	_ = g.watch(context.Background(), nil, func() (transport.State, error) { // it has no way to fail
		if reached() {
			return transport.Done, nil
		}
		return transport.Waiting, nil
	})
}

func (e *Engine) pollWatches() (state transport.State) {
	for w := range e.watches.all() {
		polled, err := w.poll()
		if polled == transport.Done {
			w.end(err)
			polled = transport.Moved
		}
		state = max(state, polled)
	}
	return state
}

func (w *watch) end(err error) {
	w.request.group.engine.watches.remove(&w.node)
	w.request.finish(err)
}
