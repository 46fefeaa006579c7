package engine

import (
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/gorun/transport"
)

const (
	// spinsPerLook keeps the clock off the path of a prompt reply.
	spinsPerLook = 64
	// yieldEvery is how often a spinning caller lets the process's other
	// goroutines run. A rank bound to one core has no other thread for them.
	yieldEvery = 50 * time.Microsecond
	// crowdedTurns is the fewest polls that a caller makes before it sleeps, where each
	// gives the CPU away. Time says little there, and a sleep costs as much as dozens
	// of turns, since Go's monitor thread runs every 20 µs after each wake-up.
	crowdedTurns = 64
)

// patience returns how long a caller polls in vain before it sleeps. Waking
// takes tens of microseconds, and up to a tick when it is a GPU that finished,
// so either way sleeping adds a few percent to the wait at most.
func patience(state transport.State) time.Duration {
	if state == transport.Busy {
		return 20 * tick
	}
	return 2 * time.Millisecond
}

func yieldCPU() { _, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) } // cannot fail

// A pacer fills the gaps between one waiter's polls.
type pacer struct {
	crowding crowding
	spins    int
	since    time.Time // when polls began to fail
	yielded  time.Duration
}

func (p *pacer) reset() { *p = pacer{crowding: p.crowding} }

// tired reports whether a caller whose pause has returned idle should sleep.
func (p *pacer) tired(state transport.State, idle time.Duration) bool {
	return idle > patience(state) && (p.spins >= crowdedTurns || !p.crowding.threads)
}

// pause waits a moment after a poll that ended in state, and returns how long
// polls have been in vain, or 0 if it did not look. company says that other
// goroutines of this rank want to run. It is called without the lock.
func (p *pacer) pause(state transport.State, company bool) time.Duration {
	if state == transport.Moved {
		p.reset()
		return 0
	}
	company = company || p.crowding.goroutines
	if p.spins++; p.crowding.threads {
		yieldCPU()
	} else if !company && p.spins%spinsPerLook != 0 {
		relax()
		return 0
	}
	if p.since.IsZero() {
		p.since = time.Now()
	}
	idle := time.Since(p.since)
	overdue := idle-p.yielded > yieldEvery
	if overdue {
		p.yielded = idle
	}
	if overdue && !p.crowding.threads {
		// Other work on the machine may have put the awaited rank's thread on this core.
		yieldCPU()
	}
	if overdue || company {
		runtime.Gosched()
	}
	return idle
}
