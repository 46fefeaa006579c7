package cudaipc

import (
	"fmt"
	"math"

	"github.com/gorun-hpc/gorun/internal/errs"
	"github.com/gorun-hpc/gorun/transport"
)

// A bouncedCall runs a collective as a series of smaller ones, each on one piece of
// every block. Every member copies its inputs' piece to its part of its own bounce
// buffer, the drivers run the plan on the parts, and every member copies its
// outputs' piece from there. An exchange of verdicts follows each step.
type bouncedCall struct {
	chain[bouncedCall]
	transport *Transport
	plan      plan // on the program's buffers, until begin moves it to the parts
	cause     error

	send, recv extent // this rank's buffers
	width      int    // of a piece
	done       int    // bytes of each block that have been through the plan
}

// bounced returns the task that takes over from p, which cause kept from running.
func (t *Transport) bounced(call *transport.Call, p plan, cause error) *bouncedCall {
	c := &bouncedCall{transport: t, plan: p, cause: cause}
	c.send, c.recv = extent{p.send[p.rank], call.Send.Layout()}, extent{p.recv[p.rank], call.Recv.Layout()}
	c.call, c.task, c.then = call, &t.bounce, (*bouncedCall).offer
	if why := c.barred(); why != fine {
		c.task = transport.Ended(why)
	}
	return c
}

func (c *bouncedCall) barred() (why verdict) {
	for i := range c.plan.send {
		why = max(why, c.transport.barred(c.plan.send[i].owner))
	}
	return why
}

// Poll implements transport.Task.
func (c *bouncedCall) Poll() (transport.State, error) {
	state, err := c.poll(c)
	b := &c.transport.bounce
	switch v := verdictOn(err); {
	case state != transport.Done || v == failed:
	case v == fine:
		b.uses.Add(1)
		b.vacate(c.call.Group)
	case c.done > 0:
		// Outputs have been written, perhaps over the inputs, so it is too late to decline.
		err = fmt.Errorf("%w: %s", errs.ErrPeerFailed, err.Error())
	default:
		b.vacate(c.call.Group)
		err = fmt.Errorf("%w, and %w", c.cause, err)
	}
	return state, err
}

// offer follows the wait for the bounce buffer.
func (c *bouncedCall) offer(err error) (transport.State, error) {
	b := &c.transport.bounce
	if err == nil && b.holder != nil {
		err = bounceBusy
	}
	if err == nil {
		b.holder = c.call.Group
		for _, driver := range c.plan.drivers {
			c.transport.exports.lend(&b.part, c.call.Group.Peer(driver))
		}
	}
	return c.report(err, b.part.appendTo(nil), (*bouncedCall).begin)
}

// begin follows the exchange of parts, and lays an input and an output in each.
func (c *bouncedCall) begin(err error) (transport.State, error) {
	if err := c.tally(err); err != nil {
		return transport.Done, err
	}
	p := &c.plan
	parts, room := make([]address, len(p.send)), math.MaxInt
	for rank := range parts {
		parts[rank] = decodeAddress(p.send[rank].owner, c.ballot(rank)[1:])
		room = min(room, parts[rank].size-parts[rank].offset)
	}
	inputs, outputs := c.blocks(p.shape.Kind.Scatters()), c.blocks(p.shape.Kind.Gathers())
	if c.width = room / (inputs + outputs) / pieceUnit * pieceUnit; c.width == 0 {
		return transport.Done, bounceTooSmall
	}
	for rank, part := range parts {
		if p.send[rank].base != 0 {
			p.send[rank] = part
		}
		if p.recv[rank].base != 0 {
			p.recv[rank] = part.plus(inputs * c.width)
		}
	}
	return c.shuttle(0)
}

func (c *bouncedCall) blocks(forEachRank bool) int {
	if forEachRank {
		return len(c.plan.send)
	}
	return 1
}

// next returns the size of the piece that starts at done.
func (c *bouncedCall) next() int { return min(c.width, c.call.Bytes()-c.done) }

// shuttle copies out the piece of finished bytes that ends at done, and copies in
// the next. In a part, the blocks of a piece lie end to end.
func (c *bouncedCall) shuttle(finished int) (transport.State, error) {
	p, size := &c.plan, c.call.Bytes()
	var pairs []extent
	for block := 0; finished > 0 && block*size < c.call.Recv.Len(); block++ {
		pairs = append(pairs, c.recv.part(block*size+c.done-finished, finished), p.recv[p.rank].plus(block*finished).run(finished))
	}
	next := c.next()
	for block := 0; next > 0 && block*size < c.call.Send.Len(); block++ {
		pairs = append(pairs, p.send[p.rank].plus(block*next).run(next), c.send.part(block*size+c.done, next))
	}
	j := new(job)
	j.copies(c.transport, pairs)
	return c.follow(j, (*bouncedCall).shuttled)
}

func (c *bouncedCall) shuttled(err error) (transport.State, error) {
	if c.next() == 0 {
		return transport.Done, err // no peer touches the part any more
	}
	return c.report(err, nil, (*bouncedCall).run)
}

// run follows the news that all inputs are in their parts.
func (c *bouncedCall) run(err error) (transport.State, error) {
	if err := c.tally(err); err != nil {
		return transport.Done, err
	}
	if !c.plan.drives() {
		return c.ran(nil)
	}
	c.plan.shape.Count = c.call.Type.Count(c.next())
	return c.follow(c.plan.job(), (*bouncedCall).ran)
}

func (c *bouncedCall) ran(err error) (transport.State, error) {
	return c.report(err, nil, (*bouncedCall).collect)
}

// collect follows the news that all outputs are in their parts.
func (c *bouncedCall) collect(err error) (transport.State, error) {
	if err := c.tally(err); err != nil {
		return transport.Done, err
	}
	finished := c.next()
	c.done += finished
	return c.shuttle(finished)
}

// Leave implements transport.Keeper.
func (t *Transport) Leave(g transport.Group) transport.Task {
	t.bounce.vacate(g)
	return nil
}
