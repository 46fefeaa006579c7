package engine

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/gorun/internal/bootstrap"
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

// crowding says whether the rank that a caller waits for may need its core.
type crowding struct {
	processes  bool // the machine's ranks outnumber their CPUs
	goroutines bool // this process's ranks outnumber its threads
}

// eagerPolls returns how many polls, about a microsecond's worth, a caller makes
// before it starts to pause between them.
func (c crowding) eagerPolls() int {
	if c.processes || c.goroutines {
		return 1
	}
	return 64
}

func measureCrowding(ctx context.Context, job bootstrap.Job) (crowding, error) {
	type place struct {
		Kernel [36]byte // containers on one host count as machines of their own, and still share its CPUs
		PID    int64
		CPUs   unix.CPUSet
	}
	mine := place{PID: int64(os.Getpid())}
	if err := unix.SchedGetaffinity(0, &mine.CPUs); err != nil {
		return crowding{}, fmt.Errorf("reading the CPU affinity: %w", err)
	}
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return crowding{}, err
	}
	copy(mine.Kernel[:], boot)
	all, err := bootstrap.Share(ctx, job.Exchange, mine)
	if err != nil {
		return crowding{}, err
	}
	all = slices.DeleteFunc(all, func(p place) bool { return p.Kernel != mine.Kernel })
	var cpus unix.CPUSet
	here := 0
	for _, p := range all {
		for i := range cpus {
			cpus[i] |= p.CPUs[i]
		}
		if p.PID == mine.PID {
			here++
		}
	}
	return crowding{processes: here < len(all) && len(all) > cpus.Count(), goroutines: here > runtime.GOMAXPROCS(0)}, nil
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
