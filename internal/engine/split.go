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

// A group's life has three steps. Each member reserves an id, and forms the group once
// it has everyone's. Close tells the members that this one is acquainted with, and
// forgets the group. The rest find out if they ask (inquiry.go).

// Dup returns a new group with g's members.
func (g *Group) Dup(ctx context.Context) (*Group, error) { return g.split(ctx, transport.Dup, 0, 0) }

// Split returns the group of the members that pass the same color, ordered by key
// and then by rank. For a negative color it returns nil.
func (g *Group) Split(ctx context.Context, color, key int) (*Group, error) {
	return g.split(ctx, transport.Split, color, key)
}

// An application is what a member says in a split: its color, key, id and berth.
type application [4]int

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
		mine[2], mine[3] = int(child.id), int(child.berth)
	}
	all := make([]int, len(mine)*g.Size())
	send, recv := transport.HostBuffer(elem.Bytes(mine[:])), transport.HostBuffer(elem.Bytes(all))
	gather := transport.Shape{Kind: transport.Allgather, Type: elem.TypeOf[int](), Count: len(mine)}
	if err := g.collect(ctx, g.newRun(&signature).on(&gather, &send, &recv, new([2]fence))); err != nil || g.err != nil {
		if child != nil {
			child.abandon(g.err == nil)
		}
		return nil, cmp.Or(err, g.err)
	}
	if child != nil {
		members, shared, own := g.chosen(all, color)
		if !own {
			g.engine.berths.release(child.berth)
		}
		child.berth = shared
		child.form(members)
	}
	// Whoever passes this barrier knows that every member has formed the group, and
	// so will either use it or say that it has closed it.
	return child, g.collect(ctx, g.newRun(&signature))
}

// chosen returns the members of g that applied with color, in their new order. It also
// returns the berth of the first on this machine, and whether that is this rank.
func (g *Group) chosen(applications []int, color int) (_ []member, _ berth, own bool) {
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
	first := ranks[slices.IndexFunc(ranks, g.near)]
	return members, berth(of(first)[3]), first == g.rank
}

func (e *Engine) reserveGroup() *Group {
	for e.groups[e.nextID] != nil {
		e.nextID++
	}
	g := &Group{engine: e, id: e.nextID, berth: e.takeBerth()}
	e.groups[g.id] = g
	e.nextID++
	return g
}

func (e *Engine) forget(g *Group) {
	delete(e.groups, g.id)
	e.latest = e.world
}

// abandon ends a group that was never formed. A mismatch comes to all. After any other
// failure, which a parent has only one of, some members may have formed it, with this berth.
func (g *Group) abandon(byAll bool) {
	e := g.engine
	if e.forget(g); byAll {
		e.berths.release(g.berth)
	}
	for _, w := range g.early {
		e.turnAway(w)
	}
}

func (g *Group) form(members []member) {
	e := g.engine
	g.members = members
	machines, renumbered := map[int]bool{}, false
	for rank, m := range members {
		machines[g.Machine(rank)], renumbered = true, renumbered || m.peer != rank
	}
	if g.machines = len(machines); renumbered {
		g.ranks = make(map[int]int, len(members))
		for rank, m := range members {
			g.ranks[m.peer] = rank
		}
	}
	g.rank, _ = g.rankOf(e.rank)
	g.members[g.rank].interest, g.lookout = known, (g.rank+1)%len(members)
	for _, w := range g.early {
		g.hear(w)
	}
	g.early = nil
	for rank, m := range members {
		if e.peers[m.peer].left {
			g.part(rank)
		}
		if e.peers[m.peer].died {
			g.mourn(rank)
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
	g.resign()
	for _, t := range e.transfers {
		if t.group == g { // an offer that was never received, though it may have been claimed
			t.end(nil)
		}
	}
	g.unexpected = messageQueue{}
	for rank, m := range g.members {
		// A Keeper that has failed may have left its other ends waiting.
		if rank != g.rank && !m.gone && (m.acquainted || err != nil && g.near(rank)) {
			g.tell(rank, newFrame(frameClosed, noCarrier, 0), nil)
		}
	}
	if e.forget(g); err == nil && g.leadsMachine() {
		e.berths.retiring = append(e.berths.retiring, g)
	}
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

// resign is the end of closing g. A revocation must not stop with this member, so it
// waits until the next has heard of it.
func (g *Group) resign() {
	for !g.passedOn() {
		g.drain(g.passedOn)
	}
	g.closed = true
}
