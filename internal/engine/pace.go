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

// pause waits a moment after a poll that ended in state, and returns how long
// polls have been in vain, or 0 if it did not look. company says that other
// goroutines of this rank want to run. It is called without the lock.
func (p *pacer) pause(state transport.State, company bool) time.Duration {
	if state == transport.Moved {
		p.reset()
		return 0
	}
	company = company || p.crowding.goroutines
	if p.crowding.processes {
		yieldCPU()
	} else if p.spins++; !company && p.spins%spinsPerLook != 0 {
		relax()
		return 0
	}
	if p.since.IsZero() {
		p.since = time.Now()
	}
	idle := time.Since(p.since)
	overdue := idle-p.yielded > yieldEvery
	if overdue {
		// Other work on the machine may have put the awaited rank's thread on this core.
		p.yielded = idle
		yieldCPU()
	}
	if overdue || company {
		runtime.Gosched()
	}
	return idle
}
