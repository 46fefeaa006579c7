package programs

import (
	"context"
	"errors"
	"fmt"

	"github.com/gorun-hpc/gorun/collective"
)

// A withdrawal is a synchronous send that is cancelled, and then the receive that
// would have taken it, which is cancelled too.
type withdrawal struct {
	from, to    int
	tag, signal int
	*element
	count int
	place place
}

func (g *generator) withdrawal(on *group) *withdrawal {
	ranks, e := g.Perm(on.size), oneOf(g.Rand, elements...)
	count := g.count(e, 1, 16)
	return &withdrawal{ranks[0], ranks[1], g.newTag(on), g.newTag(on), e, count, g.place(g.palette(g.traits.GPU), count)}
}

func (w *withdrawal) String() string {
	return fmt.Sprintf("a cancelled message of %d %v in %v from %d to %d", w.count, w.element, w.place, w.from, w.to)
}

func (w *withdrawal) features(note func(string)) { note("Cancel") }

func (w *withdrawal) perform(m member) error {
	var nothing collective.Buffer
	switch m.rank {
	case w.from:
		if err := w.cancel(m, m.comm.Issend, w.to); err != nil {
			return err
		}
		// The answer keeps this rank from closing the Comm, which would fail the receive.
		_, err := m.comm.Sendrecv(m.ctx, nothing, w.to, w.signal, nothing, w.to, w.signal)
		return err
	case w.to:
		if _, err := m.comm.Recv(m.ctx, nothing, w.from, w.signal); err != nil {
			return err
		}
		if err := w.cancel(m, m.comm.Irecv, w.from); err != nil {
			return err
		}
		return m.comm.Send(m.ctx, nothing, w.from, w.signal)
	}
	return nil
}

func (w *withdrawal) cancel(m member, start func(collective.Buffer, int, int) *collective.Request, peer int) error {
	r, err := m.newRegion(w.place, w.element, w.count)
	if err != nil {
		return err
	}
	if err := r.publish(); err != nil {
		return err
	}
	request := start(r.Buffer, peer, w.tag)
	if request.Test() {
		return errors.New("a request is over that nothing can have matched")
	}
	request.Cancel()
	_, err = request.Wait(m.ctx)
	return errors.Join(outcome(err, context.Canceled), r.check(), r.release())
}
