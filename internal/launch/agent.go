package launch

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/gorun/internal/bootstrap"
	"github.com/gorun-hpc/gorun/internal/mux"
)

// AgentArg is the one argument with which Run starts this executable on another host.
const AgentArg = "--agent"

// An agent is the uplink of a crew whose supervisor is on another host.
type agent struct {
	crew
	plan    plan
	session *mux.Session
	orders  *gob.Decoder
	reports *gob.Encoder
	pairs   []*bootstrap.Pair // never closed, since a program that has joined dies with its pair
}

// Agent runs this host's part of a job for the supervisor at the other end of in and
// out, and is all that its process does. It kills the ranks when in ends, or when
// one of signals comes. The error is one that it could not tell the supervisor.
func Agent(in io.Reader, out io.Writer, signals <-chan os.Signal) error {
	if _, err := fmt.Fprintln(out, agentGreeting+identity()); err != nil {
		return err
	}
	a := &agent{session: mux.New(in, out, maxStreams)}
	control := a.session.Stream(controlStream)
	a.orders, a.reports = gob.NewDecoder(control), gob.NewEncoder(control)

	runtime.LockOSThread() // as in Run
	defer runtime.UnlockOSThread()
	if err := a.run(signals); err != nil {
		a.signal(syscall.SIGKILL)
		if a.reports.Encode(report{News: gaveUp, Trouble: troubleOf(err)}) != nil {
			return err
		}
	}
	return nil
}

func (a *agent) run(signals <-chan os.Signal) error {
	if err := a.orders.Decode(&a.plan); err != nil {
		return err
	}
	executable, err := a.prepare()
	if err != nil {
		return err
	}
	if err := a.reports.Encode(report{News: ready}); err != nil {
		return err
	}
	if err := a.orders.Decode(new(order)); err != nil {
		return err
	}
	go func() {
		for range time.Tick(a.plan.Pulse) {
			_ = a.reports.Encode(report{News: alive})
		}
	}()
	if err := a.startRanks(executable); err != nil {
		return err
	}
	return a.relay(signals)
}

// prepare makes this process what the ranks are to inherit, and finds their program.
func (a *agent) prepare() (executable string, err error) {
	p := a.plan
	a.crew = crew{job: Job{Path: p.Path, Args: p.Args, Bind: p.Bind, grace: p.Grace}, up: a, exits: make(chan exit, len(p.Seats))}
	if p.Copy {
		if a.job.Path, err = a.receiveProgram(); err != nil {
			return "", fmt.Errorf("copying the program: %w", err)
		}
	}
	switch err := os.Chdir(p.Dir); {
	case err == nil:
		p.Env = append(p.Env, "PWD="+p.Dir)
	case !p.Copy || !errors.Is(err, fs.ErrNotExist): // with no shared disk, the login's will do
		return "", fmt.Errorf("cannot enter the working directory %s: %w", p.Dir, errors.Unwrap(err))
	}
	for _, variable := range p.Env { // here, so that a PATH among them finds the program
		name, value, _ := strings.Cut(variable, "=")
		if err := os.Setenv(name, value); err != nil {
			return "", fmt.Errorf("variable %q: %w", name, err)
		}
	}
	return lookPath(a.job.Path)
}

// receiveProgram writes under the folder that this executable was copied to, which
// the shell that started it removes.
func (a *agent) receiveProgram() (path string, err error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	path = filepath.Join(filepath.Dir(self), "bin", filepath.Base(a.plan.Path))
	if err := os.Mkdir(filepath.Dir(path), 0o700); err != nil {
		return "", err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o700)
	if err != nil {
		return "", err
	}
	_, err = io.Copy(f, a.session.Stream(programStream))
	return path, errors.Join(err, f.Close())
}

func (a *agent) startRanks(executable string) error {
	var ranks []int
	for _, seat := range a.plan.Seats {
		ranks = append(ranks, seat.Rank)
	}
	if a.localRank(0) == 0 {
		r, w, err := os.Pipe()
		if err != nil {
			return err
		}
		defer func() { _ = r.Close() }()
		a.job.Stdin = r
		go func() {
			_, _ = io.Copy(w, a.session.Stream(stdinStream)) // rank 0 need not read it all
			_ = w.Close()
		}()
	}
	return a.startAll(context.Background(), ranks, executable)
}

func (a *agent) localRank(rank int) int { return rank - a.plan.Seats[0].Rank }

func (a *agent) connect(rank int) (socket, error) {
	pair, err := bootstrap.NewPair()
	if err != nil {
		return socket{}, err
	}
	hub := a.session.Stream(hubStream(a.localRank(rank)))
	a.pairs = append(a.pairs, pair)
	go func() { _, _ = io.Copy(pair, hub) }()
	go func() {
		_, _ = io.Copy(hub, pair) // which fails if the rank has left an answer unread
		_ = hub.CloseWrite()
	}()
	return socket{pair.Socket, a.plan.Seats[a.localRank(rank)].Environ(pair, socketFD), func() int {
		_ = pair.CloseRead()
		return bootstrap.NoPeer // it is the hub that knows
	}}, nil
}

func (a *agent) forward(rank int, which output, r io.Reader) {
	_ = a.session.Stream(outputStream(a.localRank(rank), which)).Send(r) // relay sees the session fail
}

// relay reports on the ranks until the supervisor hangs up.
func (a *agent) relay(signals <-chan os.Signal) error {
	hungUp, drained := make(chan struct{}), make(chan struct{})
	go func() { // on its own, so that signals never wait for a report
		for o := (order{}); a.orders.Decode(&o) == nil; {
			a.signal(o.Signal)
		}
		a.signal(syscall.SIGKILL)
		close(hungUp)
	}()
	go func() {
		a.watchers.Wait()
		close(drained)
	}()
	for over := drained; ; {
		var next report
		select {
		case e := <-a.exits:
			next = report{News: exited, LocalRank: a.localRank(e.rank), Status: e.status}
		case <-over:
			if len(a.exits) > 0 {
				continue
			}
			next, over = report{News: finished}, nil
		case sig := <-signals:
			return fmt.Errorf("gorun's agent there got %s", unix.SignalName(sig.(syscall.Signal)))
		case <-hungUp:
			return nil
		}
		if err := a.reports.Encode(next); err != nil {
			return err
		}
	}
}
