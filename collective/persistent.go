package collective

import (
	"errors"

	"github.com/gorun-hpc/gorun/internal/engine"
	"github.com/gorun-hpc/gorun/internal/errs"
)

// SendInit returns a persistent request: an Isend that each call of [Request.Start]
// repeats, with what b then holds. While it is not in flight it counts as over, and
// b is the program's. It needs no freeing. Invalid arguments are reported by Start.
func (c *Comm) SendInit(b Buffer, dest, tag int) *Request {
	return c.persistent(b, engine.Operation{Rank: dest, Tag: tag})
}

// SsendInit is to Issend what SendInit is to Isend.
func (c *Comm) SsendInit(b Buffer, dest, tag int) *Request {
	return c.persistent(b, engine.Operation{Synchronous: true, Rank: dest, Tag: tag})
}

// RecvInit is to Irecv what SendInit is to Isend.
func (c *Comm) RecvInit(b Buffer, source, tag int) *Request {
	return c.persistent(b, engine.Operation{Receives: true, Rank: source, Tag: tag})
}

func (c *Comm) persistent(b Buffer, op engine.Operation) *Request {
	op.Persistent = true
	switch err := c.checkMessage(&b, op.Rank, op.Tag, op.Receives); {
	case err != nil:
		return (*Request)(engine.Inert(engine.Status{}, messageFailed(callOf(op), op.Rank, op.Tag, err)))
	case op.Rank == ProcNull:
		return (*Request)(engine.Inert(nullStatus, nil))
	default:
		return (*Request)(c.group.Persistent(b.data, op))
	}
}

var errStartNil = errs.Invalidf("the request is nil, as Waitany leaves it: give Waitany a copy of the slice")

// Start starts a persistent request. Its only error is ErrInvalid, which a nil request
// gets too, or a GPU's; the outcome of the operation comes from Wait.
//
// The request is then in flight until Wait, Test, Done or the like has said that it is
// over. Starting it again sooner is refused, and does it no harm.
func (r *Request) Start() error {
	if r == nil {
		return failed("Start", errStartNil)
	}
	return failed("Start", r.failed((*engine.Request)(r).Start()))
}

// Startall starts the requests in order, also after one has been refused, and joins their errors.
func Startall(reqs ...*Request) error {
	var failures []error
	for _, r := range reqs {
		if err := r.Start(); err != nil {
			failures = append(failures, err)
		}
	}
	return errors.Join(failures...)
}
