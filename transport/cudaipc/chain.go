package cudaipc

import (
	"fmt"

	"github.com/gorun-hpc/gorun/internal/errs"
	"github.com/gorun-hpc/gorun/transport"
)

// A step takes the result of a chain's task, and starts the next or ends the chain.
type step[C any] func(*C, error) (transport.State, error)

// A chain runs the collective C that embeds it as one task after another.
type chain[C any] struct {
	call    *transport.Call
	task    transport.Task
	then    step[C]
	ballots []byte // of the last vote
	failure error  // what this rank has reported as failed
}

func (ch *chain[C]) poll(c *C) (transport.State, error) {
	state, err := ch.task.Poll()
	if state != transport.Done {
		return state, nil
	}
	return ch.then(c, err)
}

func (ch *chain[C]) follow(task transport.Task, then step[C]) (transport.State, error) {
	ch.task, ch.then = task, then
	return transport.Moved, nil
}

func (ch *chain[C]) vote(ballot []byte, then step[C]) {
	ch.ballots = make([]byte, len(ballot)*ch.call.Group.Size())
	ch.task, ch.then = ch.call.Group.Nest(ch.call.Vote(ballot, ch.ballots)), then
}

func (ch *chain[C]) ballot(rank int) []byte {
	size := len(ch.ballots) / ch.call.Group.Size()
	return ch.ballots[rank*size:][:size]
}

// report starts a vote on a ballot of the verdict on err, and then more.
func (ch *chain[C]) report(err error, more []byte, then step[C]) (transport.State, error) {
	v := verdictOn(err)
	if v == failed {
		ch.failure = err
	}
	ch.vote(append([]byte{byte(v)}, more...), then)
	return transport.Moved, nil
}

// tally takes the result of a report's vote, and returns the worst that any member reported.
func (ch *chain[C]) tally(err error) error {
	if ch.failure != nil {
		return ch.failure
	}
	if err != nil {
		return err
	}
	worst, from := fine, 0
	for rank := range ch.call.Group.Size() {
		if v := verdict(ch.ballot(rank)[0]); v > worst {
			worst, from = v, rank
		}
	}
	switch worst {
	case fine:
		return nil
	case failed:
		return fmt.Errorf("%w: the GPU of rank %d failed", errs.ErrPeerFailed, from)
	default:
		return fmt.Errorf("on rank %d %w", from, worst)
	}
}
