package cudaipc

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gorun-hpc/gorun/internal/errs"
	"github.com/gorun-hpc/gorun/transport"
	"github.com/gorun-hpc/gorun/transport/cudaipc/internal/kernels"
)

// Start implements transport.Offload.
func (t *Transport) Start(call *transport.Call) transport.Task {
	if !call.Device || call.Kind.Reduces() && call.Group.Size() > kernels.MaxBuffers {
		return nil
	}
	c := &collective{transport: t, call: call}
	var err error
	if c.send, err = t.locate(call.Send, true); err != nil {
		return ended{err}
	}
	if c.recv, err = t.locate(call.Recv, true); err != nil {
		return ended{err}
	}
	call.Group.Expose()
	c.vote(c.recv.appendTo(c.send.appendTo(make([]byte, 0, 2*addressBytes))), (*collective).plan)
	return c
}

// A collective is a chain of tasks. The ranks exchange addresses, each GPU's
// driver does that GPU's share of the work, and they exchange verdicts. No
// kernel ever waits for another, so ranks can share a GPU.
type collective struct {
	transport  *Transport
	call       *transport.Call
	send, recv address

	task    transport.Task
	then    func(*collective, error) (transport.State, error) // takes the task's result
	ballots []byte

	job   *job  // on a driver
	alone bool  // there is no other driver
	err   error // of the job
}

// Poll implements transport.Task.
func (c *collective) Poll() (transport.State, error) {
	state, err := c.task.Poll()
	if state != transport.Done {
		return state, nil
	}
	if state, err = c.then(c, err); state == transport.Done && c.job != nil {
		c.job.release()
	}
	return state, err
}

// Event implements transport.Queued.
func (c *collective) Event() transport.Event {
	if c.job == nil || !c.alone {
		return 0
	}
	return c.job.Event()
}

func (c *collective) vote(ballot []byte, then func(*collective, error) (transport.State, error)) {
	c.ballots = make([]byte, len(ballot)*c.call.Group.Size())
	c.task, c.then = c.call.Group.Nest(c.call.Vote(ballot, c.ballots)), then
}

func (c *collective) lend(rank int) {
	peer := c.call.Group.Peer(rank)
	c.transport.exports.lend(&c.send, peer)
	c.transport.exports.lend(&c.recv, peer)
}

// plan follows the exchange of addresses.
func (c *collective) plan(err error) (transport.State, error) {
	if err != nil {
		// The vote may have gone through on others.
		for rank := range c.call.Group.Size() {
			c.lend(rank)
		}
		return transport.Done, err
	}
	p := c.transport.newPlan(c.call, c.ballots)
	if p.swapsInPlace() {
		return transport.Done, fmt.Errorf("%w: an Alltoall in place cannot be done by plain copies", transport.ErrDeclined)
	}
	for _, driver := range p.drivers {
		c.lend(driver)
	}
	c.task, c.then = ended{}, (*collective).report
	if p.drives() {
		c.job, c.alone = p.job(), len(p.drivers) == 1
		c.task = c.job
	}
	if c.call.Kind.Reduces() && len(p.drivers) > 1 {
		// A reduction in place spoils its input, so no driver starts until all can.
		c.then = (*collective).propose
		if c.job != nil {
			c.task = &c.job.lease
		}
	}
	return transport.Moved, nil
}

// propose follows the lease, when there are several drivers.
func (c *collective) propose(err error) (transport.State, error) {
	c.vote([]byte{verdictOn(err)}, (*collective).commit)
	return transport.Moved, nil
}

func (c *collective) commit(err error) (transport.State, error) {
	if _, err := c.conclude(err); err != nil {
		return transport.Done, err
	}
	c.task, c.then = ended{}, (*collective).report
	if c.job != nil {
		c.task = c.job
	}
	return transport.Moved, nil
}

// report follows the job.
func (c *collective) report(err error) (transport.State, error) {
	c.err = err
	c.vote([]byte{verdictOn(err)}, (*collective).conclude)
	return transport.Moved, nil
}

// conclude follows an exchange of verdicts.
func (c *collective) conclude(err error) (transport.State, error) {
	switch rank := slices.Index(c.ballots, failed); {
	case verdictOn(c.err) == failed:
		return transport.Done, c.err
	case err != nil:
		return transport.Done, err
	case rank >= 0:
		return transport.Done, fmt.Errorf("%w: the GPU of rank %d failed", errs.ErrPeerFailed, rank)
	case slices.Contains(c.ballots, declined):
		return transport.Done, transport.ErrDeclined
	default:
		return transport.Done, nil
	}
}

// The verdicts.
const (
	fine byte = iota
	declined
	failed
)

func verdictOn(err error) byte {
	switch {
	case err == nil:
		return fine
	case errors.Is(err, transport.ErrDeclined):
		return declined
	default:
		return failed
	}
}
