package launch

import (
	"context"
	"os"
	"sync/atomic"
	"syscall"
	"time"
)

// A process is a started rank, and the leader of a group that holds its children.
type process struct {
	rank   int
	proc   *os.Process
	socket socket
	taps   []*tap
	swept  atomic.Bool // the group is gone, and its id may be someone else's
}

// signal sends sig to the rank's group, as a terminal would, so that it reaches a
// program under a wrapper script.
func (p *process) signal(sig syscall.Signal) {
	if !p.swept.Load() {
		_ = syscall.Kill(-p.proc.Pid, sig) // the group may have just emptied
	}
}

// watch reports the rank's exit and then clears up after it. Children that still
// hold its output, such as a tee, get grace to finish; then all are killed.
func (p *process) watch(exits chan<- exit, grace time.Duration) {
	const unknown = syscall.WaitStatus(255 << 8)
	status := unknown // Wait fails only if other code has reaped our child
	if state, err := p.proc.Wait(); err == nil {
		status = state.Sys().(syscall.WaitStatus)
	}
	exits <- exit{p.rank, status, p.socket.exited()}

	patience, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	for _, t := range p.taps {
		select {
		case <-t.done:
		case <-patience.Done():
		}
	}
	p.signal(syscall.SIGKILL)
	p.swept.Store(true)
	for _, t := range p.taps {
		t.cutOff()
	}
}
