package transporttest

import (
	"bytes"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/ranktest"
	"github.com/gorun-hpc/gorun/transport"
)

func testLink(t *testing.T, s Subject) {
	for _, test := range []struct {
		name string
		run  func(*rig, []*station)
	}{
		{"FramesArriveWholeAndInOrder", framesArrive},
		{"ARefusedFrameComesAgain", refusedFrame},
		{"AFrameWakesAnArmedRank", frameWakes},
		{"RoomWakesAnArmedSender", roomWakes(true)},
		{"RoomWakesASenderThatFoundNoneAfterArm", roomWakes(false)},
		{"NudgeWakesAnUnarmedRank", nudgeWakes},
		{"LeavingComesAfterTheLastFrame", leaving},
		{"ClosingDeliversAFullLinkToAnIdleRank", closingDelivers},
		{"StreamsArriveInOrderAndBuffersAreLeftAlone", streamsArrive},
	} {
		t.Run(test.name, func(t *testing.T) {
			r := newRig(t, s, nil)
			var stations []*station
			for _, e := range r.ends {
				stations = append(stations, &station{end: e, Link: e.transport.(transport.Link)})
			}
			for from, s := range stations {
				for to, other := range stations {
					if s.Reaches(to) != other.Reaches(from) || from != to && !s.Reaches(to) {
						t.Fatalf("ranks %d and %d do not both reach each other", from, to)
					}
				}
			}
			test.run(r, stations)
		})
	}
}

// A station sends numbered frames, and checks those that it receives.
type station struct {
	*end
	transport.Link
	sent, received [rigRanks]int
	refuse         bool
	refused        int
	left           []int
}

// frame returns the n'th frame from a rank. Sizes go through every small value
// and then jump about, up to the limit.
func (s *station) frame(from, n int) (transport.Header, []byte) {
	size, limit := n, s.Limits().Payload
	if n > 200 {
		size = []int{0, limit, n % 40, n * n % limit, limit - 1}[n%5]
	}
	return transport.Header{A: uint64(from), B: uint64(n), C: ^uint64(n)}, payloads()[(n*rigRanks+from)%payloadShifts:][:size]
}

const payloadShifts = 1000

var payloads = sync.OnceValue(func() []byte { return ranktest.Pattern(elem.TypeUint8, transport.MaxPayload+payloadShifts, 0) })

func (s *station) send(to int) bool {
	h, payload := s.frame(s.Rank(), s.sent[to])
	if payload = slices.Clone(payload); !s.Send(to, h, payload) {
		return false
	}
	clear(payload) // Send has made its copy
	s.sent[to]++
	return true
}

func (s *station) Frame(from int, h transport.Header, payload []byte) bool {
	wantHeader, wantPayload := s.frame(from, s.received[from])
	if h != wantHeader || !bytes.Equal(payload, wantPayload) || slices.Contains(s.left, from) {
		s.rig.Fatalf("rank %d got %x with %d bytes from rank %d, want %x with %d; ranks %v had left",
			s.Rank(), h, len(payload), from, wantHeader, len(wantPayload), s.left)
	}
	if s.refuse {
		s.refused++
		return false
	}
	s.received[from]++
	return true
}

func (s *station) Left(peer int, died bool, why error) {
	if died {
		s.rig.Errorf("rank %d closed, and rank %d heard that it died: %v", peer, s.Rank(), why)
	}
	s.left = append(s.left, peer)
}

// settle discards wake-ups that are owed to earlier events.
func (s *station) settle() {
	s.Poll(s)
	select {
	case <-s.woken:
	default:
	}
}

func (s *station) awaitWake(why string) {
	s.rig.Helper()
	select {
	case <-s.woken:
	case <-time.After(never):
		s.rig.Fatalf("rank %d was not woken by %s", s.Rank(), why)
	}
}

func framesArrive(r *rig, stations []*station) {
	const frames = 700
	r.until("all frames arrive", func() bool {
		all := true
		for _, s := range stations {
			for peer := range stations {
				for s.Reaches(peer) && s.sent[peer] < frames && s.send(peer) {
					// Fill the link, so that it has to push back.
				}
				all = all && (!s.Reaches(peer) || s.received[peer] == frames)
			}
			s.Poll(s)
		}
		return all
	})
}

func refusedFrame(r *rig, stations []*station) {
	from, to := stations[0], stations[1]
	r.until("two frames are sent", func() bool { return from.send(1) && from.sent[1] == 2 })
	to.refuse = true
	r.until("the first is refused twice", func() bool {
		if to.Poll(to) {
			r.Fatal("Poll reports that a refused frame was taken")
		}
		return to.refused >= 2
	})
	to.refuse = false
	r.until("both are taken", func() bool { to.Poll(to); return to.received[0] == 2 })
}

// wakeRounds is more than one, because a link may owe a spare wake-up to its first use.
const wakeRounds = 4

func frameWakes(r *rig, stations []*station) {
	from, to := stations[2], stations[0]
	for n := 1; n <= wakeRounds; n++ {
		to.settle()
		to.Arm()
		to.Poll(to)
		r.until("a frame is sent", func() bool { return from.send(0) })
		to.awaitWake("a frame")
		r.until("it arrives", func() bool { to.Poll(to); return to.received[2] == n })
	}
}

// roomWakes fills a link before Arm or only after it. Each receiver is used once,
// since a link may go on watching for room where it has lacked it before.
func roomWakes(fullBeforeArm bool) func(*rig, []*station) {
	return func(r *rig, stations []*station) {
		from := stations[0]
		for _, to := range stations[1:] {
			peer := to.Rank()
			fill := func() { r.until("the link is full", func() bool { return !from.send(peer) }) }
			if fullBeforeArm {
				fill()
			}
			from.settle()
			from.Arm()
			from.Poll(from)
			fill()
			r.until("the frames arrive", func() bool { to.Poll(to); return to.received[0] == from.sent[peer] })
			from.awaitWake("room")
			r.until("there is room", func() bool { from.Poll(from); return from.send(peer) })
		}
	}
}

func nudgeWakes(r *rig, stations []*station) {
	from, to := stations[1], stations[2]
	for n := 1; n <= wakeRounds; n++ {
		to.settle()
		r.until("a frame is sent", func() bool { return from.send(2) })
		from.Nudge(2)
		to.awaitWake("Nudge")
		r.until("it arrives", func() bool { to.Poll(to); return to.received[1] == n })
	}
}

func leaving(r *rig, stations []*station) {
	leaver, friend, stranger := stations[1], stations[0], stations[2]
	r.until("frames are sent", func() bool { return !leaver.send(0) || leaver.sent[0] == 100 })
	stranger.settle()
	leaver.close()
	if r.network {
		r.until("a frame is sent to the rank that left", func() bool { return stranger.send(1) })
	}
	stranger.awaitWake("a peer leaving")
	for _, s := range []*station{friend, stranger} {
		r.until("the leaving is reported", func() bool { s.Poll(s); return len(s.left) > 0 })
		if s.Poll(s); !slices.Equal(s.left, []int{1}) || s.received[1] != leaver.sent[s.Rank()] {
			r.Errorf("rank %d heard that %v left, after %d of %d frames", s.Rank(), s.left, s.received[1], leaver.sent[s.Rank()])
		}
	}
}

// closingDelivers has a rank close with all that its link takes still on the way, to a
// peer that polls only when it is woken, and that goes on sending to it.
func closingDelivers(r *rig, stations []*station) {
	leaver, idler := stations[0], stations[1]
	r.until("a frame is sent", func() bool { return leaver.send(1) })
	r.until("it arrives", func() bool { leaver.Poll(leaver); idler.Poll(idler); return idler.received[0] == 1 })
	r.until("the link is full", func() bool { return !leaver.send(1) })
	var closing sync.WaitGroup
	defer closing.Wait()
	closing.Go(leaver.close)
	for len(idler.left) == 0 {
		idler.awaitWake("a peer that closes")
		r.until("nothing moves", func() bool {
			if len(idler.left) == 0 {
				idler.send(0)
			}
			return !idler.Poll(idler)
		})
	}
	if idler.received[0] != leaver.sent[1] {
		r.Errorf("%d of %d frames arrived", idler.received[0], leaver.sent[1])
	}
}
