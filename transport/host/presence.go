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

// watch looks after the next rank that is present, so that each has one watcher.
func (s *Shm) watch() {
	ticker := time.NewTicker(watchEvery)
	defer ticker.Stop()
	for {
		select {
		case <-s.stop:
			return
		case <-ticker.C:
		}
		if missed := &s.peers[s.rank].mailbox.missed; missed.Load() && missed.Swap(false) {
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
		if mailbox := s.peers[peer].mailbox; presence(mailbox.presence.Load()) == present {
			mailbox.news.Add(1)
			s.wake(peer)
		}
	}
}
