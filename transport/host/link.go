package host

import (
	"slices"

	"github.com/gorun-hpc/gorun/transport"
)

// framesPerPoll is how many frames one Poll takes from each ring.
const framesPerPoll = 32

// Reaches implements transport.Link.
func (s *Shm) Reaches(peer int) bool { return s.here[peer] >= 0 }

// Limits implements transport.Link.
func (s *Shm) Limits() transport.Limits {
	return transport.Limits{Payload: s.segment.ringData / 8, Eager: eagerBytes}
}

// Send implements transport.Link.
func (s *Shm) Send(peer int, h transport.Header, payload []byte) bool {
	peer = s.local(peer)
	p := &s.peers[peer]
	if p.out == nil {
		s.introduce(peer)
	}
	raceRelease(s.rank)
	if !p.out.put(h, payload) {
		s.starve(peer)
		return false
	}
	s.wake(peer)
	return true
}

// starve has the next Arm ask for room in the ring to peer.
func (s *Shm) starve(peer int) {
	if slices.Contains(s.starved, peer) {
		return
	}
	s.starved = append(s.starved, peer)
	if s.peers[s.rank].mailbox.asleep.Load() && !s.peers[peer].out.ring.starved.Load() {
		s.env.Wake() // the last Arm did not ask, and the engine may be about to sleep on it
	}
}

// introduce has peer start polling this rank's ring.
func (s *Shm) introduce(peer int) {
	p := &s.peers[peer]
	p.out = new(producer)
	p.out.ring, p.out.data = s.segment.ring(s.rank, peer)
	p.mailbox.senders[s.rank/64].Or(1 << (s.rank % 64))
	p.mailbox.news.Add(1)
}

// Poll implements transport.Link.
func (s *Shm) Poll(r transport.Receiver) (moved bool) {
	if news := s.peers[s.rank].mailbox.news.Load(); news != s.news {
		s.news = news
		s.readNews()
	}
	for _, in := range s.inbound {
		if in.peek() != nil && s.drain(in, r) {
			moved = true
		}
	}
	if len(s.leaving) > 0 && s.reportDepartures(r) {
		moved = true
	}
	return moved
}

func (s *Shm) drain(in *consumer, r transport.Receiver) (moved bool) {
	for range framesPerPoll {
		c := in.peek()
		if c == nil {
			break
		}
		raceAcquire(in.from)
		if !r.Frame(s.inJob[in.from], c.header, in.payload(c)) {
			break
		}
		if moved = true; in.drop(c) {
			s.wake(in.from)
		}
	}
	return moved
}

func (s *Shm) readNews() {
	mine := s.peers[s.rank].mailbox
	for rank := range s.peers {
		// Presence is read first, so that the ring of a rank that has left is not missed.
		p := &s.peers[rank]
		if !p.left && presence(p.mailbox.presence.Load()) != present {
			p.left = true
			s.leaving = append(s.leaving, rank)
		}
		if p.in == nil && mine.hasSender(rank) {
			p.in = &consumer{from: rank}
			p.in.ring, p.in.data = s.segment.ring(rank, s.rank)
			s.inbound = append(s.inbound, p.in)
		}
	}
}

// reportDepartures reports the ranks that have left and whose rings are empty.
func (s *Shm) reportDepartures(r transport.Receiver) (moved bool) {
	s.leaving = slices.DeleteFunc(s.leaving, func(rank int) bool {
		p := &s.peers[rank]
		if p.in != nil && p.in.peek() != nil {
			return false
		}
		raceAcquire(rank)
		r.Left(s.inJob[rank], s.Died(s.inJob[rank]), nil)
		moved = true
		return true
	})
	return moved
}

// Arm implements transport.Link.
//
// The sleeper stores its flag and then polls; a sender stores its frame and
// then reads the flag. Atomics are sequentially consistent, so one sees the other.
func (s *Shm) Arm() {
	s.peers[s.rank].mailbox.asleep.Store(true)
	for _, peer := range s.starved {
		// The receiver may be computing, and frames alone do not wake it then.
		s.peers[peer].out.ring.starved.Store(true)
		s.nudge(peer)
	}
	s.starved = s.starved[:0]
}

// wake rings peer's bell if it is armed.
func (s *Shm) wake(peer int) {
	if asleep := &s.peers[peer].mailbox.asleep; asleep.Load() && asleep.Swap(false) {
		s.nudge(peer)
	}
}

// Nudge implements transport.Link.
func (s *Shm) Nudge(peer int) { s.nudge(s.local(peer)) }

func (s *Shm) nudge(peer int) {
	if peer == s.rank {
		s.env.Wake()
	} else if s.bell.ring(peer) != nil {
		// Out of descriptors, say. The peer's watch wakes it for any news, late but surely.
		s.peers[peer].mailbox.news.Add(1)
	}
}
