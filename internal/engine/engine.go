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
	groups     map[groupID]*Group
	latest     *Group // the last that a frame was for
	nextID     groupID
	berths     berths
	inquiries  []inquiry    // in the order of their times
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
	vigil
}

// New joins job, with the transports that factories make. Earlier ones are preferred.
func New(ctx context.Context, job bootstrap.Job, gpu *GPU, factories []transport.Factory) (*Engine, error) {
	e := &Engine{
		job:       job,
		rank:      job.Rank(),
		size:      job.Size(),
		gpu:       gpu,
		peers:     make([]peer, job.Size()),
		groups:    make(map[groupID]*Group),
		transfers: make(map[transferID]*transfer),
		attendance: attendance{
			wake:    make(chan struct{}, 1),
			stop:    make(chan struct{}),
			stopped: make(chan struct{}),
			timer:   time.NewTimer(tick),

			inquiryTimer: time.NewTimer(inquireAfter),
		},
		vigil: vigil{ward: station{peer: job.Rank()}, watcher: job.Rank()},
	}
	e.world = e.reserveGroup()
	e.latest = e.world
	everyone := make([]member, e.size)
	for peer := range everyone {
		everyone[peer].peer = peer
	}
	e.world.form(everyone)
	if err := e.connect(ctx, factories); err != nil {
		return nil, errors.Join(err, e.closeCarriers(false), e.closeCarriers(true))
	}
	go e.background()
	if e.keepsVigil() {
		if err := e.beginVigil(ctx); err != nil {
			return nil, errors.Join(err, e.Close())
		}
	}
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
	for _, g := range e.groups {
		g.shut()
	}
	// The one request left open is that of the wait itself.
	e.world.drain(func() bool { return e.open == 1 })
	for _, g := range e.groups {
		g.resign()
	}
	e.mu.Unlock()

	err := e.closeCarriers(false)
	e.mu.Lock()
	e.world.drain(func() bool { return len(e.backlog) == 0 })
	e.mu.Unlock()
	e.stopBackground()
	return errors.Join(err, e.closeCarriers(true))
}

// group returns nil for an id whose group has been closed.
func (e *Engine) group(id groupID) *Group {
	if e.latest.id != id {
		g := e.groups[id]
		if g == nil {
			return nil
		}
		e.latest = g
	}
	return e.latest
}

// blame tells the launcher which peer this one's troubles started with.
func (e *Engine) blame(peer int) {
	if !e.blamed {
		e.blamed = true
		e.job.Blame(peer)
	}
}
