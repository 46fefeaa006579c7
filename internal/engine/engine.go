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
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/gorun-hpc/gorun/internal/bootstrap"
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
	stagers  []*carrier

	// lifetime is held by Close, and shared by the groups that are closing. It is
	// taken before mu.
	lifetime sync.RWMutex

	mu         sync.Mutex
	world      *Group
	groups     []*Group // by id; nil where the id is free
	freeIDs    []groupID
	collecting queue[Group] // those with a collective under way
	watches    queue[watch]
	peers      []peer
	backlog    []int                    // peers with frames in their outbox
	transfers  map[transferID]*transfer // every rendezvous under way
	crowded    bool                     // transfers has been large
	active     queue[transfer]          // those with something to poll
	serial     uint32                   // of the last offer
	open       int                      // requests that are not done
	finished   uint64                   // requests so far
	hints      []int                    // for Waitany
	blamed     bool
	closing    bool

	spareRequests  spares[Request]
	spareMessages  spares[message]
	spareTransfers spares[transfer]
	spareExchanges spares[exchange]
	spareRuns      spares[run]

	attendance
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
			wake:    make(chan struct{}, 1),
			stop:    make(chan struct{}),
			stopped: make(chan struct{}),
			timer:   time.NewTimer(tick),
		},
	}
	e.world = e.reserveGroup()
	everyone := make([]member, e.size)
	for peer := range everyone {
		everyone[peer].peer = peer
	}
	e.world.form(everyone)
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
	if !e.active.empty() {
		state = max(state, e.pollTransfers())
	}
	for g := range e.collecting.all() {
		state = max(state, g.pollCollective())
	}
	if !e.watches.empty() {
		state = max(state, e.pollWatches())
	}
	return state
}

// pending reports whether anything depends on further polling.
func (e *Engine) pending() bool { return e.open > 0 || len(e.backlog) > 0 }

// Close fails pending requests, waits until no peer can touch their buffers,
// and releases everything. Later calls do nothing.
func (e *Engine) Close() error {
	e.lifetime.Lock()
	defer e.lifetime.Unlock()
	e.mu.Lock()
	if e.closing {
		e.mu.Unlock()
		return nil
	}
	e.closing = true
	for g := range e.allGroups() {
		g.shut()
	}
	// The one request left open is that of the wait itself.
	e.world.drain(func() bool { return e.open == 1 })
	e.mu.Unlock()

	err := e.closeCarriers(false)
	e.mu.Lock()
	e.world.drain(func() bool { return len(e.backlog) == 0 })
	e.mu.Unlock()
	e.stopBackground()
	return errors.Join(err, e.closeCarriers(true))
}

func (e *Engine) allGroups() iter.Seq[*Group] {
	return func(yield func(*Group) bool) {
		for _, g := range e.groups {
			if g != nil && !yield(g) {
				return
			}
		}
	}
}

// blame tells the launcher which peer this one's troubles started with.
func (e *Engine) blame(peer int) {
	if !e.blamed {
		e.blamed = true
		e.job.Blame(peer)
	}
}
