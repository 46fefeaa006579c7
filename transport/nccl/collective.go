package nccl

import (
	"errors"
	"fmt"

	"github.com/gorun-hpc/gorun/internal/errs"
	"github.com/gorun-hpc/gorun/transport"
)

// A collective is a list of steps (steps.go), which all ranks go through together
// until a vote finds an objection.
type collective struct {
	transport *Transport
	group     *group
	call      *transport.Call

	steps   []step
	task    transport.Task // of the step under way
	ballots []byte         // of the last exchange
	mine    objection      // for the next vote
	vote    vote

	launched bool // NCCL may have touched the buffers
	queued   bool // the transport's event is behind all that it does to them
	outcome  error
}

// A step starts a task, or returns nil if it has nothing to wait for. The task's
// error ends the collective, so it must come to all ranks or revoke the group. A
// rank's own trouble becomes its objection.
type step func(*collective) transport.Task

var (
	firstSteps = []step{locate, compare, enter, agree, load, agree, name, agree, introduce, join, agree, launch, await, outlive, drain, agree}
	// The first steps when the GPUs are known to differ, and those once there is a communicator.
	setupSteps = firstSteps[2:]
	laterSteps = []step{enter, agree, launch, await, outlive, drain, agree}
)

func newCollective(t *Transport, g *group, call *transport.Call) *collective {
	c := &collective{transport: t, group: g, call: call, steps: laterSteps}
	if !g.apart {
		c.steps = firstSteps
	} else if g.communicator == nil {
		c.steps = setupSteps
	}
	return c
}

// Event implements transport.Queued.
func (c *collective) Event() transport.Event {
	if !c.queued {
		return 0
	}
	return transport.Event(c.transport.event)
}

// Poll implements transport.Task.
func (c *collective) Poll() (transport.State, error) {
	if c.task != nil {
		state, err := c.task.Poll()
		if state != transport.Done {
			return state, nil
		}
		if c.task = nil; c.outcome == nil {
			c.judge(err)
		}
	}
	for c.task == nil {
		if len(c.steps) == 0 {
			if c.transport.slot == c {
				c.transport.slot = nil
			}
			return transport.Done, c.outcome
		}
		next := c.steps[0]
		c.steps = c.steps[1:]
		c.task = next(c)
	}
	return transport.Moved, nil
}

// judge cuts the steps short if the one that has just ended with err calls for it.
func (c *collective) judge(err error) {
	standing := c.vote.standing
	_, mismatch := errors.AsType[*transport.MismatchError](err)
	switch {
	case mismatch && c.call.Group.Err() == nil:
		c.outcome, c.steps = err, nil
	case err != nil:
		c.abandon(err)
	case standing.weight == none:
	case !c.launched:
		c.decline(standing.weight, fmt.Sprintf("on rank %d: %s", standing.rank, standing.reason))
	case standing.rank == c.call.Group.Rank():
		c.abandon(fmt.Errorf("NCCL failed on rank %d: %s", standing.rank, standing.reason))
	default:
		c.abandon(fmt.Errorf("%w: NCCL failed on rank %d: %s", errs.ErrPeerFailed, standing.rank, standing.reason))
	}
}

// decline leaves the call to the next transport, and unless w is passing, all
// later calls too.
func (c *collective) decline(w weight, reason string) {
	c.transport.registry.fallbacks.Add(1)
	c.outcome, c.steps = decline(reason), nil
	if w != passing {
		c.group.refusal = transport.Ended(c.outcome)
		c.abandon(c.outcome)
	}
}

// abandon ends the collective with err, and the group's communicator with it.
func (c *collective) abandon(err error) {
	c.outcome, c.steps = err, nil
	if c.group.communicator == nil {
		return
	}
	c.group.communicator.drop(err)
	if c.launched || c.group.refusal != nil { // the next transport may need the memory
		c.steps = []step{outlive}
	}
}
