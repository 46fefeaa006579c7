package host

import (
	"fmt"
	"time"

	"golang.org/x/sys/unix"
)

// presence says whether a rank is still there.
type presence uint32

const (
	present presence = iota
	closed
	died
)

// watchEvery bounds how long a death goes unnoticed.
const watchEvery = 100 * time.Millisecond

// lifeLock is a lock on the rank'th byte of the segment's file. The kernel lets
// go of it when its holder ends, however that happens; unlike a process id, it
// is fooled by neither zombies nor reuse.
func lifeLock(rank int) *unix.Flock_t {
	return &unix.Flock_t{Type: unix.F_WRLCK, Start: int64(rank), Len: 1}
}

func (s *Shm) holdLifeLock() error {
	if err := unix.FcntlFlock(s.file.Fd(), unix.F_OFD_SETLK, lifeLock(s.rank)); err != nil {
		return fmt.Errorf("locking: %w", err)
	}
	return nil
}

func (s *Shm) alive(rank int) bool {
	lock := lifeLock(rank)
	return unix.FcntlFlock(s.file.Fd(), unix.F_OFD_GETLK, lock) != nil || lock.Type != unix.F_UNLCK
}

// Died implements transport.Link.
func (s *Shm) Died(peer int) bool {
	return presence(s.peers[s.local(peer)].mailbox.presence.Load()) == died
}

// watch looks after the next rank that is present, so that each has one watcher.
// It also wakes this rank for news that came without a ring of its bell.
func (s *Shm) watch() {
	ticker := time.NewTicker(watchEvery)
	defer ticker.Stop()
	for seen := uint32(0); ; {
		select {
		case <-s.stop:
			return
		case <-ticker.C:
		}
		if news := s.peers[s.rank].mailbox.news.Load(); news != seen {
			seen = news
			s.env.Wake()
		}
		for rank := (s.rank + 1) % s.size; rank != s.rank; rank = (rank + 1) % s.size {
			if presence(s.peers[rank].mailbox.presence.Load()) != present {
				continue
			}
			if s.alive(rank) {
				break
			}
			s.announceDeparture(rank, died)
		}
	}
}

// announceDeparture tells every rank that one has left, unless it had already.
func (s *Shm) announceDeparture(rank int, how presence) {
	raceRelease(rank)
	if !s.peers[rank].mailbox.presence.CompareAndSwap(uint32(present), uint32(how)) {
		return
	}
	for peer := range s.peers {
		mailbox := s.peers[peer].mailbox
		if presence(mailbox.presence.Load()) != present {
			continue
		}
		mailbox.news.Add(1)
		// Ringing every bell would make the end of a job quadratic. A rank that has
		// written to this one may be waiting for its answer; the rest can be late.
		if s.peers[rank].mailbox.hasSender(peer) {
			s.nudge(peer)
		} else {
			s.wake(peer)
		}
	}
}
