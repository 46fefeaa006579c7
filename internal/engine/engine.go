// Package engine matches messages, runs the protocols that carry them and
// drives the transports.
//
// One lock guards a rank's whole engine. Whoever holds it may call progress,
// which polls every link and every task once. A caller that waits does so
// itself (wait.go); a background goroutine takes over when no caller is around
// (background.go). Methods with lower-case names expect the lock to be held,
// unless they say otherwise.
package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/gorun-hpc/gorun/internal/bootstrap"
	"github.com/gorun-hpc/gorun/internal/errs"
	"github.com/gorun-hpc/gorun/transport"
)

// Engine is one rank's end of a job. It is safe for concurrent use.
type Engine struct {
	job        bootstrap.Job
	rank, size int
	gpu        *GPU
	crowding   crowding

	// The transports, in order of preference, and those of them in each role.
	carriers []*carrier
	links    []*link
	movers   []*carrier
	offloads []*carrier
	stager   *carrier

	mu        sync.Mutex
	world     *Group
	peers     []peer
	backlog   []int                    // peers with frames in their outbox
	transfers map[transferID]*transfer // every rendezvous under way
	active    []*transfer              // those with something to poll
	serial    uint32                   // of the last offer
	open      int                      // requests that are not done
	left      int                      // peers that have left
	blamed    bool
	drained   *drain

	spareRequests  spares[Request]
	spareMessages  spares[message]
	spareTransfers spares[transfer]
	spareRuns      spares[run]

	attendance
	closeOnce sync.Once
}

// New joins job, with the transports that factories make. Earlier ones are preferred.
func New(ctx context.Context, job bootstrap.Job, gpu *GPU, factories []transport.Factory) (*Engine, error) {
	e := &Engine{
		job:       job,
		rank:      job.Rank(),
		size:      job.Size(),
		gpu:       gpu,
		peers:     make([]peer, job.Size()),
		transfers: make(map[transferID]*transfer),
		attendance: attendance{
			sleepers: make(map[*Request]int),
			wake:     make(chan struct{}, 1),
			stop:     make(chan struct{}),
			stopped:  make(chan struct{}),
			timer:    time.NewTimer(tick),
		},
	}
	e.world = &Group{engine: e}
	if err := e.connect(ctx, factories); err != nil {
		return nil, errors.Join(err, e.closeCarriers(false), e.closeCarriers(true))
	}
	go e.background()
	return e, nil
}

func (e *Engine) connect(ctx context.Context, factories []transport.Factory) (err error) {
	if e.crowding, err = measureCrowding(ctx, e.job); err != nil {
		return err
	}
	for _, factory := range factories {
		if err := e.addCarrier(ctx, factory); err != nil {
			return err
		}
	}
	for rank := range e.peers {
		i := slices.IndexFunc(e.links, func(l *link) bool { return l.Reaches(rank) })
		if i < 0 {
			return fmt.Errorf("no transport reaches rank %d", rank)
		}
		e.peers[rank].link = e.links[i]
	}
	return nil
}

// World returns the group of all ranks.
func (e *Engine) World() *Group { return e.world }

// progress polls everything once. It never returns Done.
func (e *Engine) progress() transport.State {
	state := transport.Waiting
	for _, l := range e.links {
		if l.Poll(l) {
			state = transport.Moved
		}
	}
	if len(e.backlog) > 0 && e.flushBacklog() {
		state = transport.Moved
	}
	if len(e.active) > 0 {
		state = max(state, e.pollTransfers())
	}
	if !e.world.runs.empty() {
		state = max(state, e.world.pollCollective())
	}
	if e.drained != nil && e.drained.reached() {
		e.drained.request.finish(nil)
		e.drained = nil
	}
	return state
}

// pending reports whether anything depends on further polling.
func (e *Engine) pending() bool { return e.open > 0 || len(e.backlog) > 0 }

// Close fails pending requests, waits until no peer can touch their buffers,
// and releases everything. Later calls do nothing.
func (e *Engine) Close() (err error) {
	e.closeOnce.Do(func() {
		e.mu.Lock()
		e.world.close()
		e.mu.Unlock()
		// The one request left open is that of the wait itself.
		e.drain(func() bool { return e.open == 1 })
		err = e.closeCarriers(false)
		e.drain(func() bool { return len(e.backlog) == 0 })
		e.stopBackground()
		err = errors.Join(err, e.closeCarriers(true))
	})
	return err
}

// A drain is a condition that Close waits for.
type drain struct {
	reached func() bool
	request *Request
}

// drain takes the lock and makes progress until reached reports true.
func (e *Engine) drain(reached func() bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	r := new(Request)
	r.begin(e.world)
	e.drained = &drain{reached, r}
	e.await(context.Background(), r)
}

// lost returns the error for an operation that needed a rank that has left.
func (e *Engine) lost(rank int) error {
	e.blame(rank)
	switch p := &e.peers[rank]; {
	case p.died:
		return fmt.Errorf("%w: rank %d ended without closing its communicator", errs.ErrPeerFailed, rank)
	case p.left:
		return fmt.Errorf("%w: rank %d has closed its communicator", errs.ErrPeerFailed, rank)
	default:
		return fmt.Errorf("%w: rank %d has left", errs.ErrPeerFailed, rank)
	}
}

// blame tells the launcher which rank this one's troubles started with.
func (e *Engine) blame(rank int) {
	if !e.blamed {
		e.blamed = true
		e.job.Blame(rank)
	}
}
