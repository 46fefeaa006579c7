package host

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/gorun/internal/shmfile"
	"github.com/gorun-hpc/gorun/transport"
)

// A group's board lies in the segment's file, at a place that follows from its ID.
// So members find it without a word to each other, and it outlasts a member that
// leaves while the others still read its last round.

// collectiveOf returns what this rank keeps for g, and on first use maps g's board.
func (s *Shm) collectiveOf(g transport.Group) (*collective, error) {
	if s.latest != nil && s.latest.group == g {
		return s.latest, nil
	}
	c := s.groups[g]
	if c == nil {
		if s.retireErr != nil {
			return nil, s.retireErr
		}
		memory, err := shmfile.Extend(s.file, s.segment.boardOffset(g.ID()), boardBytes(g.Size()))
		if err != nil {
			return nil, fmt.Errorf("with %d communicators in use: %w", len(s.groups), err)
		}
		c = &collective{shm: s, group: g, board: s.newBoard(memory, g), rank: g.Rank(), ranks: g.Size()}
		c.inputs, c.outputs = make([][]byte, g.Size()), make([][]byte, g.Size())
		s.groups[g] = c
	}
	s.latest = c
	return c, nil
}

// Leave implements transport.Keeper.
func (s *Shm) Leave(g transport.Group) transport.Task {
	c := s.groups[g]
	if c == nil {
		return nil
	}
	delete(s.groups, g)
	s.latest = nil
	return transport.Ended(unix.Munmap(c.board.memory))
}

// Retire implements transport.Keeper. It leaves zeros for the next group with g's ID.
func (s *Shm) Retire(g transport.Group) {
	if g.Rank() == 0 {
		s.retireErr = errors.Join(s.retireErr, shmfile.Zero(s.file, s.segment.boardOffset(g.ID()), boardBytes(g.Size())))
	}
}
