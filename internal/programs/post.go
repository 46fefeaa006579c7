package programs

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"

	"github.com/gorun-hpc/gorun/collective"
)

// A post is an end as its rank carries it out.
type post struct {
	*end
	*result
	buffer     *region
	persistent *collective.Request
	announced  *collective.Status // by a probe
}

func (x *exchange) perform(m member) (err error) {
	posts := make([]*post, len(x.ends[m.rank]))
	for i, e := range x.ends[m.rank] {
		posts[i] = &post{end: e}
		if posts[i].buffer, err = m.newRegion(e.place, e.element, e.count); err != nil {
			return err
		}
	}
	for round := range x.rounds {
		f := flight{member: m, verify: func() error { return x.verify(posts, round) }}
		for _, p := range posts {
			if i := slices.Index(x.sends, p.end); i >= 0 {
				p.buffer.put(0, x.content(i, round))
			}
			if err := p.buffer.publish(); err != nil {
				return err
			}
			p.result = new(result)
			f.results = append(f.results, p.result)
		}
		for i, p := range posts {
			if err := p.start(m.ctx, m.comm, posts[i+1:]); err != nil {
				return fmt.Errorf("%v: %w", p.end, err)
			}
		}
		if round == x.rounds-1 {
			m.flights = append(m.flights, f)
		} else if err := x.ways[m.rank].land(m.ctx, f); err != nil {
			return err
		}
	}
	return nil
}

func (x *exchange) content(send, round int) []byte {
	return x.block(round*len(x.sends)+send, x.sends[send].count).bytes()
}

func (p *post) start(ctx context.Context, c *collective.Comm, later []*post) error {
	switch b := p.buffer.Buffer; p.verb {
	case isend:
		p.request = c.Isend(b, p.peer, p.tag)
	case issend:
		p.request = c.Issend(b, p.peer, p.tag)
	case irecv:
		p.request = c.Irecv(b, p.peer, p.tag)
	case sendInit:
		return p.restart(c.SendInit)
	case ssendInit:
		return p.restart(c.SsendInit)
	case recvInit:
		return p.restart(c.RecvInit)
	case send:
		return c.Send(ctx, b, p.peer, p.tag)
	case ssend:
		return c.Ssend(ctx, b, p.peer, p.tag)
	case sendrecv:
		half := later[0]
		half.status, p.err = c.Sendrecv(ctx, b, p.peer, p.tag, half.buffer.Buffer, half.peer, half.tag)
		return p.err
	case recv:
		p.status, p.err = c.Recv(ctx, b, p.peer, p.tag)
	case probe, iprobe:
		status, err := find(ctx, p, c.Probe, c.Iprobe)
		if p.announced = &status; err != nil {
			return err
		}
		p.status, p.err = c.Recv(ctx, b, status.Source, status.Tag)
	case claim, iclaim:
		message, err := find(ctx, p, c.Claim, c.Iclaim)
		if err != nil {
			return err
		}
		if p.announced = &message.Status; p.verb == claim {
			p.status, p.err = message.Recv(ctx, b)
		} else {
			p.request = message.Irecv(b)
		}
	}
	return nil
}

func (p *post) restart(init func(collective.Buffer, int, int) *collective.Request) error {
	if p.persistent == nil {
		p.persistent = init(p.buffer.Buffer, p.peer, p.tag)
	}
	p.request = p.persistent
	return p.request.Start()
}

// find waits for p's message, in the way that its verb says.
func find[T any](ctx context.Context, p *post, wait func(context.Context, int, int) (T, error), poll func(int, int) (T, bool, error)) (T, error) {
	if p.verb == probe || p.verb == claim {
		return wait(ctx, p.peer, p.tag)
	}
	for ; ; runtime.Gosched() {
		found, ok, err := poll(p.peer, p.tag)
		if err = errors.Join(err, context.Cause(ctx)); ok || err != nil {
			return found, err
		}
	}
}

// verify goes through a rank's receives in the order in which they were posted. All
// that the model learns from the library is which sender won a race.
func (x *exchange) verify(posts []*post, round int) error {
	left := slices.Clone(x.sends)
	for _, p := range posts {
		var status collective.Status
		var failure error
		source := p.peer
		if source == collective.AnySource {
			source = p.status.Source
		}
		switch i := match(left, p.rank, source, p.tag); {
		case p.sends():
			status = p.status
		case p.peer == collective.ProcNull:
			status = collective.Status{Source: collective.ProcNull, Tag: collective.AnyTag}
		case i < 0:
			return errors.Join(fmt.Errorf("%v: the status is %+v, but no such message is left", p.end, p.status), p.err)
		default:
			sent := left[i]
			left = slices.Delete(left, i, i+1)
			status = collective.Status{Source: sent.rank, Tag: sent.tag, Count: sent.count, Bytes: sent.count * sent.size}
			if p.element != sent.element && p.element != byteElement {
				failure = collective.ErrMismatch
			} else if status.Bytes > p.count*p.size {
				failure = collective.ErrTruncated
			} else {
				p.buffer.put(0, x.content(slices.Index(x.sends, sent), round))
			}
		}
		if err := p.compare(status, failure, round == x.rounds-1); err != nil {
			return fmt.Errorf("round %d, %v: %w", round, p.end, err)
		}
	}
	return nil
}

func (p *post) compare(status collective.Status, failure error, last bool) error {
	switch err := outcome(p.err, failure); {
	case err != nil:
		return err
	case p.status != status:
		return fmt.Errorf("the status is %+v, want %+v", p.status, status)
	case p.announced != nil && *p.announced != status:
		return fmt.Errorf("the probe said %+v, want %+v", *p.announced, status)
	case last:
		return errors.Join(p.buffer.check(), p.buffer.release())
	default:
		return p.buffer.check()
	}
}
