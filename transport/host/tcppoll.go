package host

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gorun-hpc/gorun/internal/bootstrap"
	"github.com/gorun-hpc/gorun/transport"
)

const (
	// directSockets is the most that are just read, without asking epoll first.
	directSockets = 2
	// After quietLooks in vain, Poll looks only every quietPause, so that it costs little
	// to a rank that is busy with those on its own machine.
	quietLooks = 1024
	quietPause = 20 * time.Microsecond
	// readsPerPoll bounds what one Poll takes from each connection.
	readsPerPoll = 8
)

// Poll implements transport.Link.
func (t *TCP) Poll(r transport.Receiver) (moved bool) {
	if t.hasNews.Load() {
		moved = t.readNews(r)
	}
	if len(t.open) == 0 {
		return moved
	}
	t.lookout.notePoll()
	if t.vain < quietLooks {
		t.vain++
	} else if time.Since(t.looked) < quietPause {
		return moved
	} else {
		t.looked = time.Now()
	}
	t.look()
	t.due = slices.DeleteFunc(t.due, func(p *tcpPeer) bool {
		moved = t.serve(p, r) || moved
		return !p.due
	})
	if moved {
		t.vain = 0
		// The engine has been quicker, and would be every time, while each frame woke a thread.
		if t.lookout.watching.Load() {
			t.lookout.standDown()
		}
	}
	return moved
}

func (t *TCP) readNews(r transport.Receiver) (moved bool) {
	t.mu.Lock()
	t.hasNews.Store(false)
	news := t.news
	t.news = nil
	t.mu.Unlock()
	t.vain = 0
	for _, p := range news {
		if p.failure != nil {
			p.unreported, moved = false, true
			raceAcquire(p.rank % bootstrap.MaxRanks)
			r.Left(p.rank, p.died.Load(), p.failure)
		} else {
			p.open, t.open = true, append(t.open, p)
			t.expect(p) // TLS may have read ahead
		}
	}
	return moved
}

func (t *TCP) expect(p *tcpPeer) {
	if !p.due {
		p.due, t.due = true, append(t.due, p)
	}
}

// look finds the connections to read, and writes to those that have room again.
func (t *TCP) look() {
	if len(t.open) <= directSockets && t.blocked.Load() == 0 {
		for _, p := range t.open {
			t.expect(p)
		}
		return
	}
	for _, e := range t.lookout.ready(&t.events) {
		p := t.peers[e.Fd].Load()
		if e.Events&hasRoom != 0 {
			t.mu.Lock()
			t.flush(p)
			t.mu.Unlock()
			t.vain = 0
		}
		if e.Events&readable != 0 && p.open {
			t.expect(p)
		}
	}
}

// serve delivers what has come from p, and leaves it due if epoll would not tell of the rest.
func (t *TCP) serve(p *tcpPeer, r transport.Receiver) bool {
	in := &p.inbox
	if last := len(t.spare) - 1; in.buffer == nil && last >= 0 {
		in.buffer, t.spare = t.spare[last], t.spare[:last]
	} else if in.buffer == nil {
		in.buffer = make([]byte, inboxBytes)
	}
	moved, err := t.drain(p, r)
	p.due = false
	switch {
	case wouldWait(err):
	case err == nil:
		if p.due = p.tls != nil; p.due {
			t.env.Wake() // the engine may have all that it wanted, and there may be a Nudge behind
		}
	case errors.Is(err, errRefused):
		p.due, t.vain = true, 0
	default:
		t.disconnect(p, r, err)
		in.start, moved = in.end, true
	}
	if in.held() == 0 {
		t.spare = append(t.spare, in.buffer)
		in.buffer, in.start, in.end = nil, 0, 0
	}
	return moved
}

// drain returns no error if it has stopped before p's socket was seen to be empty.
func (t *TCP) drain(p *tcpPeer, r transport.Receiver) (moved bool, err error) {
	if p.inbox.held() > 0 {
		moved, err = p.inbox.deliver(p.rank, r)
	}
	for reads, more := 0, true; more && err == nil && reads < readsPerPoll; reads++ {
		var placed, delivered bool
		if placed, more, err = t.read(p, r); err == nil {
			delivered, err = p.inbox.deliver(p.rank, r)
		}
		moved = moved || placed || delivered
	}
	return moved, err
}

// read makes one system call. Bytes of a stream go where r wants them, and the rest
// into p's inbox. more says that another call is likely to find some too.
func (t *TCP) read(p *tcpPeer, r transport.Receiver) (placed, more bool, _ error) {
	in := &p.inbox
	var place []byte
	placer, ok := r.(transport.Placer)
	if ok && in.placeable() {
		place = placer.Place(p.rank, in.header)
		place = place[:min(len(place), in.length)]
	}
	first, second := in.space(), []byte(nil)
	if len(place) == in.length && len(place) > 0 {
		first, second = place, first[:frameHeaderBytes] // the next frame may be for placing too
	} else if len(place) > 0 {
		first = place
	}

	t.mu.Lock()
	n, err := p.read(first, second)
	t.mu.Unlock()
	if err != nil {
		return false, false, err
	}
	raceAcquire(p.rank % bootstrap.MaxRanks)
	t.vain = 0
	straight := min(n, len(place))
	in.end += n - straight
	if straight > 0 {
		in.delivered(straight)
		placer.Placed(p.rank, in.header, straight)
	}
	return straight > 0, n == len(first)+len(second) || p.tls != nil, nil
}

// disconnect ends the connection to p, whose last frame has been delivered.
func (t *TCP) disconnect(p *tcpPeer, r transport.Receiver, cause error) {
	t.mu.Lock()
	p.discard()
	t.noteRoom(p)
	t.lookout.remove(p.fd)
	p.close()
	p.state = disconnected
	t.mu.Unlock()
	t.open = slices.DeleteFunc(t.open, func(other *tcpPeer) bool { return other == p })

	died := !errors.Is(cause, errGoodbye)
	p.died.Store(died)
	var why error
	if died && !abrupt(cause) {
		why = fmt.Errorf("its tcp connection was dropped: %w", cause)
	}
	raceAcquire(p.rank % bootstrap.MaxRanks)
	r.Left(p.rank, died, why)
}
