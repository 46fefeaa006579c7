package engine

import "slices"

// A berth is the number behind transport.Group.ID. Unlike an id it is small, and is used
// again. Every member brings one to a split, and that of the first member on each
// machine counts there.
type berth int32

// berths deals out a rank's berths.
type berths struct {
	count    berth
	free     []berth
	retiring []*Group // closed here, with a berth that other members may still use
}

// retireTries is more than 1, so that retiring keeps up although some groups linger.
const retireTries = 2

func (e *Engine) takeBerth() berth {
	b := &e.berths
	for range min(retireTries, len(b.retiring)) {
		g := b.retiring[0]
		if b.retiring[0], b.retiring = nil, b.retiring[1:]; g.retire() {
			b.release(g.berth)
		} else {
			b.retiring = append(b.retiring, g)
		}
	}
	if last := len(b.free) - 1; last >= 0 {
		taken := b.free[last]
		b.free = b.free[:last]
		return taken
	}
	b.count++
	return b.count - 1
}

func (b *berths) release(n berth) { b.free = append(b.free, n) }

// leadsMachine reports whether g's berth is this rank's.
func (g *Group) leadsMachine() bool {
	for rank := range g.rank {
		if g.near(rank) {
			return false
		}
	}
	return true
}

// retire reports whether no transport needs g's berth any more.
func (g *Group) retire() bool {
	return !slices.ContainsFunc(g.engine.carriers, func(c *carrier) bool {
		return c.retirer != nil && !c.retirer.Retire(g.localFace())
	})
}
