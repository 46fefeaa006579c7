package cudaipc

import (
	"fmt"

	"github.com/gorun-hpc/gorun/transport"
	"github.com/gorun-hpc/gorun/transport/cudaipc/internal/kernels"
)

var errTooManyRanks = fmt.Errorf("%w: its kernels reduce over at most %d ranks", transport.ErrDeclined, kernels.MaxBuffers)

// Start implements transport.Offload.
func (t *Transport) Start(call *transport.Call) transport.Task {
	if !call.Device || call.Op.IsCustom() || call.Group.Machines() > 1 {
		return nil
	}
	if call.Kind.Reduces() && call.Group.Size() > kernels.MaxBuffers {
		return transport.Ended(errTooManyRanks)
	}
	c := &collective{transport: t}
	export := !call.Strided // peers then touch nothing but the bounce buffer
	var err error
	if c.send, err = t.locate(call.Send, export); err != nil {
		return transport.Ended(err)
	}
	if c.recv, err = t.locate(call.Recv, export); err != nil {
		return transport.Ended(err)
	}
	call.Group.Expose()
	c.call = call
	c.vote(c.recv.appendTo(c.send.appendTo(make([]byte, 0, 2*addressBytes))), (*collective).begin)
	return c
}

// In a collective the ranks exchange addresses, each GPU's driver does that GPU's
// share of the work, and they exchange verdicts. No kernel ever waits for
// another, so ranks can share a GPU.
type collective struct {
	chain[collective]
	transport  *Transport
	send, recv address
	plan       plan
	job        *job // on a driver
}

// Poll implements transport.Task.
func (c *collective) Poll() (transport.State, error) { return c.poll(c) }

// Event implements transport.Queued.
func (c *collective) Event() transport.Event {
	if c.job == nil || len(c.plan.drivers) > 1 {
		return 0
	}
	return c.job.Event()
}

func (c *collective) lend(rank int) {
	peer := c.call.Group.Peer(rank)
	c.transport.exports.lend(&c.send, peer)
	c.transport.exports.lend(&c.recv, peer)
}

// begin follows the exchange of addresses.
func (c *collective) begin(err error) (transport.State, error) {
	if err != nil {
		// The vote may have gone through on others.
		for rank := range c.call.Group.Size() {
			c.lend(rank)
		}
		return transport.Done, err
	}
	c.plan = c.transport.newPlan(c.call, c.ballots)
	if c.call.Strided {
		return c.end(strided)
	}
	if c.plan.swapsInPlace() {
		return c.end(inPlace)
	}
	for _, driver := range c.plan.drivers {
		c.lend(driver)
	}
	if c.plan.drives() {
		c.job = c.plan.job()
	}
	switch {
	case !c.call.Kind.Reduces() || len(c.plan.drivers) == 1:
		return c.work()
	case c.job == nil:
		return c.propose(nil)
	default:
		// A reduction in place spoils its input, so no driver starts until all can.
		return c.follow(&c.job.lease, (*collective).propose)
	}
}

// propose follows the lease, when there are several drivers.
func (c *collective) propose(err error) (transport.State, error) {
	return c.report(err, nil, (*collective).commit)
}

func (c *collective) commit(err error) (transport.State, error) {
	if err := c.tally(err); err != nil {
		return c.end(err)
	}
	return c.work()
}

func (c *collective) work() (transport.State, error) {
	if c.job == nil {
		return c.worked(nil)
	}
	return c.follow(c.job, (*collective).worked)
}

func (c *collective) worked(err error) (transport.State, error) {
	return c.report(err, nil, func(c *collective, err error) (transport.State, error) { return c.end(c.tally(err)) })
}

// end takes a result that all members share, and starts again on the bounce
// buffers if those can help.
func (c *collective) end(err error) (transport.State, error) {
	if c.job != nil {
		c.job.release()
	}
	if !verdictOn(err).bounces() {
		return transport.Done, err
	}
	return c.follow(c.transport.bounced(c.call, c.plan, err), func(_ *collective, err error) (transport.State, error) {
		return transport.Done, err
	})
}
