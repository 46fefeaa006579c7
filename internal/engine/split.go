package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/errs"
	"github.com/gorun-hpc/gorun/transport"
)

// A group's life has four steps. Each member reserves an id, and forms the group
// once it has everyone's. Close tells the others, after which this member sends
// nothing about the group. When all have said so it is retired, and its id is free.

// Dup returns a new group with g's members.
func (g *Group) Dup(ctx context.Context) (*Group, error) { return g.split(ctx, transport.Dup, 0, 0) }

// Split returns the group of the members that pass the same color, ordered by key
// and then by rank. For a negative color it returns nil.
func (g *Group) Split(ctx context.Context, color, key int) (*Group, error) {
	return g.split(ctx, transport.Split, color, key)
}

// An application is what a member says in a split: its color, key and id.
type application [3]int

// split runs without the lock.
func (g *Group) split(ctx context.Context, kind transport.Kind, color, key int) (*Group, error) {
	child, err := g.negotiate(ctx, transport.Shape{Kind: kind}, color, key)
	if err != nil && child != nil {
		return nil, errors.Join(err, child.Close())
	}
	return child, err
}

// negotiate returns the child if it was formed, with an error too. It takes the lock.
func (g *Group) negotiate(ctx context.Context, signature transport.Shape, color, key int) (child *Group, err error) {
	g.engine.mu.Lock()
	defer g.engine.mu.Unlock()
	if g.err != nil {
		return nil, g.err
	}
	mine := application{color, key}
	if color >= 0 {
		child = g.engine.reserveGroup()
		mine[2] = int(child.id)
	}
	all := make([]int, len(mine)*g.Size())
	send, recv := transport.HostBuffer(elem.Bytes(mine[:])), transport.HostBuffer(elem.Bytes(all))
	gather := transport.Shape{Kind: transport.Allgather, Type: elem.TypeOf[int](), Count: len(mine)}
	if err := g.collect(ctx, g.newRun(&signature).on(&gather, &send, &recv, new([2]fence))); err != nil || g.err != nil {
		// A mismatch comes to all. After any other failure, which g has only one of, a
		// member on which the exchange went through may yet send word with this id.
		if child != nil && g.err == nil {
			g.engine.freeGroup(child)
		}
		return nil, cmp.Or(err, g.err)
	}
	if child != nil {
		child.form(g.chosen(all, color))
	}
	// Whoever passes this barrier knows that every member has formed the group, and
	// so will either use it or say that it has closed it.
	return child, g.collect(ctx, g.newRun(&signature))
}

// chosen returns the members of g that applied with color, in their new order.
func (g *Group) chosen(applications []int, color int) []member {
	of := func(rank int) application { return application(applications[rank*len(application{}):]) }
	var ranks []int
	for rank := range g.members {
		if of(rank)[0] == color {
			ranks = append(ranks, rank)
		}
	}
	slices.SortStableFunc(ranks, func(a, b int) int { return cmp.Compare(of(a)[1], of(b)[1]) })
	members := make([]member, len(ranks))
	for i, rank := range ranks {
		members[i] = member{peer: g.members[rank].peer, id: groupID(of(rank)[2])}
	}
	return members
}

func (e *Engine) reserveGroup() *Group {
	g := &Group{engine: e, id: groupID(len(e.groups))}
	if last := len(e.freeIDs) - 1; last >= 0 {
		g.id, e.freeIDs = e.freeIDs[last], e.freeIDs[:last]
		e.groups[g.id] = g
	} else {
		e.groups = append(e.groups, g)
	}
	return g
}

func (e *Engine) freeGroup(g *Group) { e.groups[g.id], e.freeIDs = nil, append(e.freeIDs, g.id) }

func (g *Group) form(members []member) {
	e := g.engine
	g.members = members
	ranks := make(map[int]int, len(members))
	for rank, m := range members {
		if ranks[m.peer] = rank; m.peer != rank {
			g.ranks = ranks
		}
	}
	g.rank, _ = g.rankOf(e.rank)
	machines := map[int]bool{}
	for rank := range members {
		machines[g.Machine(rank)] = true
	}
	g.machines = len(machines)
	for _, w := range g.early {
		g.hear(w)
	}
	g.early = nil
	for rank, m := range members {
		if e.peers[m.peer].left {
			g.part(rank)
		}
	}
}

// Close fails g's pending requests, waits until no peer can touch their buffers,
// and has the transports release what they keep for g. It is called at most
// once, and not on the world.
func (g *Group) Close() error {
	e := g.engine
	e.lifetime.RLock()
	defer e.lifetime.RUnlock()
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closing {
		return nil
	}
	g.shut()
	// The one request left open is that of the wait itself.
	g.drain(func() bool { return g.open == 1 })

	var err error
	for _, c := range e.carriers {
		if c.keeper == nil {
			continue
		}
		for _, face := range g.faces() {
			if task := c.keeper.Leave(face); task != nil {
				err = errors.Join(err, g.watch(context.Background(), nil, task.Poll))
			}
		}
	}
	for _, t := range e.transfers {
		if t.group == g { // an offer that was never received, though it may have been claimed
			t.end(nil)
		}
	}
	g.unexpected, g.closed = messageQueue{}, true
	g.tellAll(newFrame(frameClosed, noCarrier, 0), nil)
	// Its own messages to itself may still be in a link too, and must not outlive the id.
	e.post(e.rank, newFrame(frameClosed, noCarrier, 0).about(g.id), nil, nil)
	e.leave()
	return err
}

// shut is the start of closing g, alone or with the engine.
func (g *Group) shut() {
	g.fail(errs.ErrClosed)
	for r := range g.runs.all() {
		if r.call.Signature.Count != transport.Refused {
			g.revoke(fmt.Errorf("%w: %s closed its communicator during %v", errs.ErrPeerFailed, g.name(g.rank), r.call.Signature.Kind))
		}
	}
}

func (g *Group) retireIfDeserted() {
	e := g.engine
	if !g.flushed || len(g.gone) < g.Size()-1 || e.closing {
		return
	}
	for _, c := range e.carriers {
		for _, face := range g.faces() {
			if c.keeper != nil {
				c.keeper.Retire(face)
			}
		}
	}
	e.freeGroup(g)
}
