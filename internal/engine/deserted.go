package engine

import (
	"fmt"
	"time"

	"github.com/gorun-hpc/gorun/internal/errs"
	"github.com/gorun-hpc/gorun/transport"
)

// Once all other members have left a group, only the rank itself can send to it. It
// yet may, so a receive from AnySource fails only if the program waits for it.

// Grace is how long an operation is given when there is reason to think, but no
// proof, that it will never be matched.
const Grace = 2 * time.Second

var errDeserted = fmt.Errorf("%w: all other ranks have closed their communicators", errs.ErrPeerFailed)

// desert notes that the last of the other members has left.
func (g *Group) desert() {
	g.deserted = time.Now()
	for r := range g.waiting() {
		r.doubt()
	}
}

// longDeserted reports whether polling for AnySource should now fail. It does not at
// once, since a correct program may poll until it sees the end of a barrier that the
// others have already passed.
func (g *Group) longDeserted() bool { return !g.deserted.IsZero() && time.Since(g.deserted) > Grace }

func (r *Request) hopeless() bool {
	return r.queued() && r.op.Rank == AnySource && !r.group.deserted.IsZero()
}

// doubt has failHopeless look at r, if there is cause.
func (r *Request) doubt() {
	if r.sleepers > 0 && r.hopeless() {
		e := r.group.engine
		e.doubted = append(e.doubted, r)
		e.wakeBackground()
	}
}

// failHopeless fails the hopeless requests that callers sleep on. It is called when
// nothing moves, and so no message from the rank to itself is on its way.
func (e *Engine) failHopeless() transport.State {
	state := transport.Waiting
	for _, r := range e.doubted {
		if r.sleepers > 0 && r.hopeless() {
			r.cancel(errDeserted)
			state = transport.Moved
		}
	}
	e.doubted = nil
	return state
}
