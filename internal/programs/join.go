package programs

import (
	"errors"

	"github.com/gorun-hpc/gorun/collective"
)

// A side is the send or the recv of a collective: blocks in a region, or nothing.
type side struct {
	*region
	at, counts []int
}

func (m member) newSide(p place, blocks []block, order []int) (s side, err error) {
	if blocks == nil {
		return side{}, nil
	}
	s = side{at: make([]int, len(blocks)), counts: times(len(blocks), func(i int) int { return blocks[i].count })}
	spaced, total := len(order) == len(blocks), 0
	for i := range blocks {
		if spaced {
			total += i % 3
			i = order[i]
		}
		s.at[i] = total
		total += s.counts[i]
	}
	s.region, err = m.newRegion(p, blocks[0].element, total)
	return s, err
}

// own returns the side that is one block of s, or all of s if n is more than 1.
func (s side) own(rank, n int) side {
	if len(s.at) == n {
		return s
	}
	return side{s.region, s.at[rank : rank+1], s.counts[rank : rank+1]}
}

func (s side) fill(blocks []block) {
	for i, b := range blocks {
		s.put(s.at[i], b.bytes())
	}
}

// buffers returns s as one Buffer, and as the parts of a v form.
func (s side) buffers(spaced bool) (whole collective.Buffer, parts []collective.Buffer) {
	part := func(i int) collective.Buffer { return s.Sub(s.at[i], s.at[i]+s.counts[i]) }
	switch {
	case s.region == nil:
		return whole, nil
	case len(s.at) == 1:
		return part(0), []collective.Buffer{part(0)}
	case spaced:
		return whole, times(len(s.at), part)
	default:
		return s.Buffer, s.Parts(s.counts...)
	}
}

func (c *call) perform(m member) error { return c.join(m, c.root, nil) }

// join makes a rank's call, which has to end with want. After an error, nothing may be written.
func (c *call) join(m member, root int, want error) error {
	ch, inputs, outputs := c.choices[m.rank], c.inputs(m.rank), c.outputs(m.rank)
	var send, recv side
	var err, recvErr error
	switch inPlace := c.inPlace(m.rank); {
	case inPlace && len(inputs) < len(outputs):
		recv, err = m.newSide(ch.recv, outputs, ch.order)
		send = recv.own(m.rank, len(inputs))
	case inPlace:
		send, err = m.newSide(ch.send, inputs, ch.order)
		recv = send.own(m.rank, len(outputs))
	default:
		send, err = m.newSide(ch.send, inputs, ch.order)
		recv, recvErr = m.newSide(ch.recv, outputs, ch.order)
	}
	if err := errors.Join(err, recvErr); err != nil {
		return err
	}
	each := func(do func(*region) error) (err error) {
		if send.region != nil {
			err = do(send.region)
		}
		if recv.region != nil && recv.region != send.region {
			err = errors.Join(err, do(recv.region))
		}
		return err
	}
	send.fill(inputs)
	if err := each((*region).publish); err != nil {
		return err
	}
	if want == nil {
		recv.fill(outputs)
	}

	a := arguments{root: root}
	a.send, a.sends = send.buffers(ch.order != nil)
	a.recv, a.recvs = recv.buffers(ch.order != nil)
	if outputs == nil && ch.inPlace {
		a.recv = a.send // it is ignored
	}
	if c.is(reduces) {
		a.op = c.op.op(c.element)
	}
	r := new(result)
	verify := func() error {
		if err := outcome(r.err, want); err != nil {
			return err
		}
		return errors.Join(each((*region).check), each((*region).release))
	}
	if ch.blocking {
		r.err = c.call(m.ctx, m.comm, a)
		return verify()
	}
	r.request = c.start(m.comm, a)
	clear(a.sends)
	clear(a.recvs)
	m.flights = append(m.flights, flight{m, []*result{r}, verify})
	return nil
}
