package nccl

import (
	"bytes"
	"slices"

	"github.com/gorun-hpc/gorun/transport"
)

// A weight says how much an objection counts. Of several, the heaviest is reported.
type weight uint8

const (
	none    weight = iota
	passing        // to this call only
	hearsay        // to all calls from now on, because of another rank's trouble
	lasting        // to all calls from now on
)

// An objection is a rank's reason not to go on.
type objection struct {
	weight weight
	rank   int
	reason string
}

// reasonBytes bounds the text that other ranks get.
const reasonBytes = 1024

// A vote is the task of finding the objection that stands, if any. The ranks
// exchange weights, and only if there is one, reasons.
type vote struct {
	call     *transport.Call
	task     transport.Task
	ballots  []byte
	mine     objection
	standing objection
}

func (v *vote) begin(call *transport.Call, mine objection) {
	*v = vote{call: call, mine: mine}
	v.task, v.ballots = exchange(call, []byte{byte(mine.weight)})
}

// Poll implements transport.Task.
func (v *vote) Poll() (transport.State, error) {
	if state, err := v.task.Poll(); state != transport.Done || err != nil {
		return state, err
	}
	if v.standing.weight != none {
		v.standing.reason = string(bytes.TrimRight(v.ballots[v.standing.rank*reasonBytes:][:reasonBytes], "\x00"))
		return transport.Done, nil
	}
	heaviest := slices.Max(v.ballots)
	if weight(heaviest) == none {
		return transport.Done, nil
	}
	v.standing = objection{weight: weight(heaviest), rank: slices.Index(v.ballots, heaviest)}
	reason := make([]byte, reasonBytes)
	copy(reason, v.mine.reason)
	v.task, v.ballots = exchange(v.call, reason)
	return transport.Moved, nil
}

// exchange starts gathering every rank's ballot into all.
func exchange(call *transport.Call, ballot []byte) (task transport.Task, all []byte) {
	all = make([]byte, len(ballot)*call.Group.Size())
	return call.Group.Nest(call.Vote(ballot, all)), all
}
