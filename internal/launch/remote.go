package launch

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/gorun-hpc/gorun/internal/bootstrap"
	"github.com/gorun-hpc/gorun/internal/mux"
)

// A remote is the supervisor's end of an agent.
type remote struct {
	party
	ssh     *ssh
	session *mux.Session
	orders  *gob.Encoder
	reports *gob.Decoder

	queue     chan func() // of orders, so that the supervisor never waits for the network
	over      chan struct{}
	running   atomic.Int32 // ranks whose exit has not been reported
	silence   atomic.Int32 // pulses since the last report
	abandoned atomic.Pointer[error]
}

// queuedOrders is far more than ever wait, unless the host has stopped listening.
const queuedOrders = 64

func dial(job Job, p party) (*remote, error) {
	r := &remote{party: p, queue: make(chan func(), queuedOrders), over: make(chan struct{})}
	r.running.Store(int32(len(p.ranks)))
	var err error
	r.ssh, err = startSSH(job.SSH, p.host, loginScript(job))
	return r, r.blame(err)
}

// blame names the host in err, unless that is nil.
func (r *remote) blame(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("host %s: %w", r.host, err)
}

// prepare returns when the host is ready to start its ranks.
func (r *remote) prepare(job Job, p plan, executable string) (err error) {
	if r.session, err = r.ssh.login(job); err != nil {
		return err
	}
	control := r.session.Stream(controlStream)
	r.orders, r.reports = gob.NewEncoder(control), gob.NewDecoder(control)

	// If sending fails, what comes back says why.
	if r.orders.Encode(p) == nil && p.Copy {
		program, err := os.Open(executable)
		if err != nil {
			return err
		}
		err = r.session.Stream(programStream).Send(program)
		_ = program.Close()
		if failed, ok := errors.AsType[*os.PathError](err); ok && failed.Path == executable {
			return err
		}
	}
	_ = r.ssh.out.SetReadDeadline(time.Now().Add(job.loginLimit))
	defer func() { _ = r.ssh.out.SetReadDeadline(time.Time{}) }()
	_, err = r.receive()
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return fmt.Errorf("it has not found %s and %s in %v", p.Dir, p.Path, job.loginLimit)
	}
	r.ssh.said.clear() // what the login printed explains nothing that follows
	return err
}

// receive returns the next report that has news, or why there will be none.
func (r *remote) receive() (rep report, err error) {
	for rep.News == alive && err == nil {
		err = r.reports.Decode(&rep)
		r.silence.Store(0)
	}
	switch {
	case err != nil && r.abandoned.Load() != nil:
		err = *r.abandoned.Load()
	case err != nil:
		err = fmt.Errorf("the connection was lost: %w", r.ssh.explain(err))
	case rep.News == gaveUp:
		err = rep.Trouble.restored()
	}
	return rep, err
}

// obey starts the ranks, and then sends what is queued until they are over.
func (r *remote) obey() {
	_ = r.orders.Encode(order{}) // follow sees the connection fail
	for {
		select {
		case send := <-r.queue:
			send()
		case <-r.over:
			return
		}
	}
}

func (r *remote) enqueue(send func()) {
	select {
	case r.queue <- send:
	default:
	}
}

func (r *remote) signal(sig syscall.Signal) {
	r.enqueue(func() { _ = r.orders.Encode(order{sig}) })
}

// feed sends rank 0 its input, which may be nil.
func (r *remote) feed(stdin *os.File) {
	stream := r.session.Stream(stdinStream)
	if stdin != nil {
		_, _ = io.Copy(stream, input{stdin, r.over}) // input that cannot be read has ended
	}
	_ = stream.CloseWrite()
}

// follow sends an exit for every rank, whatever happens. If the host is lost, it
// first sends why, and the exits that it never heard of are not failures.
func (r *remote) follow(ports []*bootstrap.Port, exits chan<- exit, losses chan<- error) {
	err := r.followReports(ports, exits)
	close(r.over)
	go r.ssh.hangUp()
	if err != nil {
		losses <- r.blame(err)
	}
	for i, port := range ports {
		if port != nil {
			exits <- exit{rank: r.ranks[i], blamed: bootstrap.NoPeer}
		}
	}
}

// followReports sets the port of each rank that exits to nil.
func (r *remote) followReports(ports []*bootstrap.Port, exits chan<- exit) error {
	for {
		rep, err := r.receive()
		switch i := rep.LocalRank; {
		case err != nil:
			return err
		case rep.News == finished && r.running.Load() == 0:
			return nil
		case rep.News == exited && i >= 0 && i < len(ports) && ports[i] != nil:
			exits <- exit{r.ranks[i], rep.Status, ports[i].Exited()}
			ports[i] = nil
			r.running.Add(-1)
		default:
			return fmt.Errorf("%w: a report came out of turn: %+v", mux.ErrGarbled, rep)
		}
	}
}

// checkPulse gives the host up if its agent falls silent, which ssh need not notice. It
// counts ticks and not time, so a supervisor may be suspended for as long as it likes.
func (r *remote) checkPulse(pulse time.Duration) {
	for ticks := time.Tick(pulse); r.silence.Add(1) <= silentPulses; {
		select {
		case <-ticks:
		case <-r.over:
			return
		}
	}
	r.abandon(fmt.Errorf("gorun's agent there has been silent for %v", silentPulses*pulse))
}

// abandon makes follow fail with cause. It does not wait.
func (r *remote) abandon(cause error) {
	r.abandoned.CompareAndSwap(nil, &cause)
	r.ssh.kill()
	_ = r.ssh.out.Close()
}
