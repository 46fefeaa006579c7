package programs

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gorun-hpc/gorun/collective"
)

// An exchange is some messages, and the receives that take them all.
type exchange struct {
	values
	ends   [][]*end // of each rank, in the order in which it starts them
	sends  []*end   // of all ranks, less those to ProcNull
	rounds int      // how often it all happens, with new contents and the same persistent requests
	*landing
}

// A burst of this many messages to one rank outgrows its ring and the queues that it searches in order.
const burst = 150

// An end is a send or a receive.
type end struct {
	verb
	rank, peer, tag int
	*element
	count int
	place place
	// needs are the ends that have to start before this one is sure to finish.
	needs []*end
	fails bool
}

type verb string

const (
	isend     verb = "Isend"
	issend    verb = "Issend"
	sendInit  verb = "SendInit"
	ssendInit verb = "SsendInit"
	send      verb = "Send"
	ssend     verb = "Ssend"
	sendrecv  verb = "Sendrecv" // with the next end

	irecv    verb = "Irecv"
	recvInit verb = "RecvInit"
	recv     verb = "Recv"
	probe    verb = "Probe"
	iprobe   verb = "Iprobe"
	claim    verb = "Claim"
	iclaim   verb = "Iclaim"
	recvHalf verb = "the receive of a Sendrecv"
)

var (
	startingSends, blockingSends = []verb{isend, issend, sendInit, ssendInit}, []verb{send, send, ssend, sendrecv}
	startingRecvs, blockingRecvs = []verb{irecv, recvInit}, []verb{recv, recv, probe, iprobe, claim, iclaim}
)

func (v verb) sends() bool {
	return slices.Contains(startingSends, v) || slices.Contains(blockingSends, v)
}
func (v verb) blocks() bool {
	return !slices.Contains(startingSends, v) && !slices.Contains(startingRecvs, v)
}

// match is the model of a receive: of the sends that no earlier receive has taken,
// it takes the first that fits. It returns the index, or -1.
func match(sends []*end, to, source, tag int) int {
	return slices.IndexFunc(sends, func(s *end) bool { return s.fits(to, source, tag) })
}

func (s *end) fits(to, source, tag int) bool {
	return s.peer == to && (source == collective.AnySource || source == s.rank) && (tag == collective.AnyTag || tag == s.tag)
}

func (x *exchange) String() string { return fmt.Sprintf("%d rounds of %v", x.rounds, x.ends) }

func (e *end) String() string {
	return fmt.Sprintf("%s(%d %v in %v, %s, %s)", e.verb, e.count, e.element, e.place, spell(e.peer), spell(e.tag))
}

func spell(n int) string {
	names := map[int]string{collective.AnySource: "AnySource", collective.AnyTag: "AnyTag", collective.ProcNull: "ProcNull"}
	return cmp.Or(names[n], fmt.Sprint(n))
}

func (x *exchange) features(note func(string)) {
	if len(x.sends) >= burst {
		note("a burst")
	}
	for _, e := range slices.Concat(x.ends...) {
		note(string(e.verb))
		note(spell(min(e.peer, 0)))
		note(spell(min(e.tag, 0)))
		e.place.features(note)
		switch {
		case e.fails && e.element == x.element:
			note("truncation")
		case e.fails:
			note("a receive of the wrong type")
		case e.peer == e.rank:
			note("a message to self")
		case len(e.needs) > 1:
			note("racing senders")
		case e.sends() && e.needs != nil && !e.needs[0].fails:
			noteSize(note, "message", e.element, e.count)
			note(fmt.Sprintf("a message from device %t to device %t", e.place.onDevice(), e.needs[0].place.onDevice()))
		}
	}
}
