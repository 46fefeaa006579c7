package ranktest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"
	"strings"
	"time"

	"github.com/gorun-hpc/gorun/collective"
)

// Usage is what a process holds, by the count of the driver and of the kernel.
type Usage struct {
	FreeMiB int64 // on the GPU
	// SharedKiB counts shared mappings, as which the driver's pinned memory shows too.
	SharedKiB                                         int64
	Descriptors, Goroutines, GoThreads, OthersThreads int
}

// Measure returns the Usage of c's process.
func Measure(c *collective.Comm) (Usage, error) {
	d, err := c.GPU()
	if err != nil {
		return Usage{}, err
	}
	free, _, memErr := d.MemInfo()
	descriptors, fdErr := os.ReadDir("/proc/self/fd")
	threads, taskErr := os.ReadDir("/proc/self/task")
	maps, mapsErr := os.ReadFile("/proc/self/maps")
	goThreads := pprof.Lookup("threadcreate").Count()
	u := Usage{
		FreeMiB: free >> 20, Descriptors: len(descriptors), Goroutines: runtime.NumGoroutine(),
		GoThreads: goThreads, OthersThreads: len(threads) - goThreads,
	}
	for line := range strings.Lines(string(maps)) {
		var start, end uint64
		var mode string
		if _, err := fmt.Sscanf(line, "%x-%x %s", &start, &end, &mode); err == nil && strings.HasSuffix(mode, "s") {
			u.SharedKiB += int64(end-start) >> 10
		}
	}
	return u, errors.Join(memErr, fdErr, taskErr, mapsErr)
}

// exceeds allows for what varies without growing. A rank opens a peer's bell only if
// it finds the peer asleep. The two counts of threads are not taken at one instant.
// And Go keeps the threads that it has once needed.
func (u Usage) exceeds(then Usage, ranks int) bool {
	bells, starting, spare := ranks*(ranks-1), 2, runtime.GOMAXPROCS(0)+8
	return u.FreeMiB < then.FreeMiB || u.SharedKiB > then.SharedKiB || u.Goroutines > then.Goroutines ||
		u.Descriptors > then.Descriptors+bells || u.OthersThreads > then.OthersThreads+starting || u.GoThreads > then.GoThreads+spare
}

// A Ledger checks that a number of Rounds add nothing to a rank's Usage.
type Ledger struct {
	Rounds   int
	baseline Usage
}

// warmRounds load what stays loaded.
const warmRounds = 2

// Entries returns how often Enter has to be called.
func (l *Ledger) Entries() int { return warmRounds + l.Rounds + 1 }

// Enter is called by all ranks at the start of each round, counting from 0. In the
// last, it prints the change, and fails unless usage soon is back where it was.
func (l *Ledger) Enter(ctx context.Context, c *collective.Comm, round int) error {
	if round != warmRounds && round != l.Entries()-1 {
		return nil
	}
	if err := c.Barrier(ctx); err != nil {
		return err
	}
	now, err := Measure(c)
	if round == warmRounds {
		l.baseline = now
	}
	for deadline := time.Now().Add(20 * time.Second); err == nil && now.exceeds(l.baseline, c.Size()); time.Sleep(time.Millisecond) {
		if now, err = Measure(c); time.Now().After(deadline) {
			err = errors.New("usage has grown")
		}
	}
	change := fmt.Sprintf("%d rounds took rank %d from %+v to %+v", l.Rounds, c.Rank(), l.baseline, now)
	if err != nil {
		return fmt.Errorf("%w: %s", err, change)
	}
	if round != warmRounds {
		fmt.Println(change)
	}
	return c.Barrier(ctx)
}
