package host

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gorun-hpc/gorun/internal/bootstrap"
	"github.com/gorun-hpc/gorun/internal/errs"
)

const (
	// stallLimit is how long Close waits for peers that take nothing. One that computes
	// does take frames, since its lookout wakes its engine.
	stallLimit = time.Minute
	closePause = 200 * time.Microsecond
)

// Close implements transport.Transport. It returns once every frame has reached the
// machine of its peer, or that peer has left.
func (t *TCP) Close() error {
	raceRelease(t.rank % bootstrap.MaxRanks)
	// A peer that is refused concludes that no frame is still to come.
	t.dials.Wait()
	err := t.gate.Close()
	err = errors.Join(err, t.lookout.close())

	var open []*tcpPeer
	lost := errs.UndeliveredError{}
	for i := range t.peers {
		switch p := t.peers[i].Load(); {
		case p == nil:
		case p.state == connected:
			p.write(goodbye[:], nil, false)
			open = append(open, p)
		case p.unreported:
			lost[p.rank] = p.failure
		}
	}
	return lost.Join(errors.Join(err, linger(open)))
}

// linger closes each connection once all that was written has been acknowledged. Any
// sooner, a frame from the peer would be answered with a reset, which drops the rest.
func linger(open []*tcpPeer) (err error) {
	scratch := make([]byte, readAhead)
	before, progressed := 0, time.Now()
	for {
		left := 0
		open = slices.DeleteFunc(open, func(p *tcpPeer) bool {
			p.flush()
			n := p.undelivered()
			if p.ended(scratch) || n == 0 {
				p.close()
				return true
			}
			left += n
			return false
		})
		if left != before {
			before, progressed = left, time.Now()
		}
		stalled := time.Since(progressed)
		if len(open) == 0 || stalled > stallLimit {
			break
		}
		time.Sleep(closePause + stalled/8)
	}
	for _, p := range open {
		err = errors.Join(err, fmt.Errorf("%w: rank %d has taken none of the last %d bytes for %v",
			errs.ErrPeerFailed, p.rank, p.undelivered(), stallLimit))
		p.close()
	}
	return err
}
