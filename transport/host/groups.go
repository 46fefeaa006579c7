package host

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/gorun/internal/shmfile"
	"github.com/gorun-hpc/gorun/transport"
)

// A group's board lies in the segment's file, at a place that follows from its ID.
// So members find it without a word to each other, and it outlasts a member that
// leaves while the others still read its last round. Each signs out on it, even one
// that has run no collective, and the last gives its memory back.

func (s *Shm) boardOffset(g transport.Group) int {
	return s.segment.boardOffset(g.ID()*s.size + s.local(g.Peer(0)))
}

// collectiveOf returns what this rank keeps for g, and on first use maps g's board.
func (s *Shm) collectiveOf(g transport.Group) (*collective, error) {
	if s.latest != nil && s.latest.group == g {
		return s.latest, nil
	}
	c := s.groups[g]
	if c == nil {
		memory, err := shmfile.Extend(s.file, s.boardOffset(g), boardBytes(g.Size()))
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
	if g.Machines() > 1 {
		return nil
	}
	c, err := s.collectiveOf(g)
	if err != nil {
		return transport.Ended(err)
	}
	delete(s.groups, g)
	s.latest = nil
	if c.board.leave(s.wake) {
		// The first page goes last, since Retire takes it for the whole.
		offset, first := s.boardOffset(g), os.Getpagesize()
		if err = shmfile.Zero(s.file, offset+first, len(c.board.memory)-first); err == nil {
			err = shmfile.Zero(s.file, offset, first)
		}
	}
	return transport.Ended(errors.Join(err, unix.Munmap(c.board.memory)))
}

// Retire implements transport.Retirer. This rank has signed out, so only a board that
// has been cleared counts no leavers.
func (s *Shm) Retire(g transport.Group) bool {
	if g.Machines() > 1 {
		return true
	}
	var leavers [4]byte
	_, err := s.file.ReadAt(leavers[:], int64(s.boardOffset(g)))
	return err == nil && leavers == [4]byte{}
}
