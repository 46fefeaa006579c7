package engine

import "github.com/gorun-hpc/gorun/transport"

// members is a Group as its offloads see it: a transport.Group.
type members Group

func (m *members) Rank() int { return m.rank }

func (m *members) Size() int { return len(m.members) }

func (m *members) Peer(rank int) int { return m.members[rank].peer }

func (m *members) Machines() int { return m.machines }

func (m *members) ID() int { return int(m.berth) }

func (m *members) Nest(c transport.Call) transport.Task {
	c.Group = m
	return &run{group: (*Group)(m), call: c}
}

func (m *members) Err() error { return m.err }

func (m *members) Expose() { m.exposed = true }

func (m *members) Gone() []int { return m.gone }

func (m *members) Lost(rank int) error { return (*Group)(m).lost(rank) }
