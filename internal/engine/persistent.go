package engine

import "github.com/gorun-hpc/gorun/internal/errs"

// Persistent returns the request for a persistent op. It is done until Start is called.
func (g *Group) Persistent(b Buffer, op Operation) *Request {
	return &Request{group: g, op: op, template: &b, done: true}
}

// Inert returns a persistent request whose every Start ends at once, in the same way.
func Inert(status Status, err error) *Request {
	r := Finished(status, err)
	r.op.Persistent = true
	return r
}

// Start begins another round of a persistent request. An unusable buffer is also
// the result of that round.
func (r *Request) Start() error {
	switch {
	case !r.op.Persistent:
		return errs.Invalidf("only a request from SendInit, SsendInit or RecvInit can be started")
	case r.group == nil:
		return r.err
	}
	g, e := r.group, r.group.engine
	ready, err := e.gpu.admit(r.template)
	e.mu.Lock()
	defer e.mu.Unlock()
	if !r.done || r.unseen {
		ready.release()
		return errs.Invalidf("the request is still in flight: wait for it before it is started again")
	}
	if r.status, r.err = (Status{}), err; err != nil {
		return err
	}
	r.unseen = true
	if !r.op.Receives && !r.op.Synchronous && g.sendAtOnce(r.template, r.op.Rank, r.op.Tag) {
		return nil
	}
	r.done, r.buffer, r.fence = false, *r.template, ready
	if g.count(1); r.op.Receives {
		g.receive(r)
	} else {
		g.send(r)
	}
	e.leave()
	return nil
}
