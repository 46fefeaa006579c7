package bootstrap

import (
	"math"
	"sync"
)

// A meeting matches up the Exchange calls of a job's ranks, be they goroutines
// or processes: every rank's nth call belongs to round n.
type meeting struct {
	mu     sync.Mutex
	calls  []int          // by rank, the rounds that it has entered
	open   map[int]*round // by number
	doomed int            // the first round that can never finish
	cause  *leftError     // why not
}

// A round's outcome may be read once done is closed.
type round struct {
	done    chan struct{}
	parts   [][]byte
	left    *leftError // nil if parts is complete
	awaited int
}

func newMeeting(size int) *meeting {
	return &meeting{calls: make([]int, size), open: map[int]*round{}, doomed: math.MaxInt}
}

// enter adds part, which it keeps, to rank's next round. It does not wait.
func (m *meeting) enter(rank int, part []byte) *round {
	m.mu.Lock()
	defer m.mu.Unlock()
	number := m.calls[rank]
	m.calls[rank]++
	if number >= m.doomed {
		r := &round{done: make(chan struct{}), left: m.cause}
		close(r.done)
		return r
	}
	r := m.open[number]
	if r == nil {
		size := len(m.calls)
		r = &round{done: make(chan struct{}), parts: make([][]byte, size), awaited: size}
		m.open[number] = r
	}
	r.parts[rank] = part
	if r.awaited--; r.awaited == 0 {
		delete(m.open, number)
		close(r.done)
	}
	return r
}

// leave fails every round that rank has not entered. A round that has already
// failed keeps its cause, so ranks that leave because of it are not named.
func (m *meeting) leave(rank int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.calls[rank] >= m.doomed {
		return
	}
	m.doomed, m.cause = m.calls[rank], &leftError{rank}
	for number, r := range m.open {
		if number >= m.doomed {
			delete(m.open, number)
			r.left = m.cause
			close(r.done)
		}
	}
}
