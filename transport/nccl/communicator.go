package nccl

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/nccl"
	"github.com/gorun-hpc/gorun/transport"
)

const (
	// watchEvery is how often a kernel in flight is checked for errors, after
	// which it would never end.
	watchEvery = 10 * time.Millisecond
	// A launch is ready within eagerWait unless it has to make connections, which
	// like a Join takes long enough to sleep for nap between looks.
	eagerWait = time.Millisecond
	nap       = time.Millisecond
)

// A communicator is a rank's end of an NCCL communicator. One goroutine makes all
// calls on it, since any of them may block and NCCL takes one thread at a time.
type communicator struct {
	transport *Transport
	serial    serial
	rank      int
	peers     []int // the members' ranks in the job

	errands  chan func() error
	busy     atomic.Bool // with an errand
	spinning atomic.Bool // it has the device's turn: see cuda.Device.BeginSpinning

	// Dropping is the only way that a communicator ends: see departure.go.
	life context.Context
	drop context.CancelCauseFunc
	gone atomic.Bool

	// Set by errands, and read by others only while it is not busy.
	library nccl.Library
	id      nccl.ID
	serials []serial // of the members' ends
	handle  nccl.Comm
	watch   <-chan time.Time
}

func newCommunicator(t *Transport, members transport.Group) *communicator {
	c := &communicator{transport: t, rank: members.Rank(), errands: make(chan func() error, 1)}
	for rank := range members.Size() {
		c.peers = append(c.peers, members.Peer(rank))
	}
	c.life, c.drop = context.WithCancelCause(context.Background())
	t.registry.add(c)
	t.routines.Go(c.serve)
	return c
}

// serve runs errands until c is dropped, as it is by any error.
func (c *communicator) serve() {
	// Older releases keep a call that is in progress in the caller's thread-local storage.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	for c.life.Err() == nil {
		var err error
		select {
		case errand := <-c.errands:
			if err = errand(); err == nil {
				c.busy.Store(false)
				c.transport.env.Wake()
			}
		case <-c.watch:
			err = c.check()
		case <-c.life.Done():
		}
		if err != nil {
			c.drop(err)
		}
	}
	c.release()
}

// start hands over an errand. The last one must be done.
func (c *communicator) start(errand func() error) {
	c.busy.Store(true)
	c.errands <- errand
	runtime.Gosched() // or it would wait some 50 µs for another thread to take it
}

// failure returns why c was dropped, or nil.
func (c *communicator) failure() error { return context.Cause(c.life) }

func (c *communicator) context() cuda.Context { return c.transport.device.Context() }

// landed reports whether the last launch has ended.
func (c *communicator) landed() (bool, error) {
	t := c.transport
	done, err := t.device.Driver().EventDone(c.context(), t.event)
	if done {
		c.stopSpinning()
	}
	return done, err
}

func (c *communicator) stopSpinning() {
	if c.spinning.Swap(false) {
		c.transport.device.EndSpinning()
	}
}

// The rest runs on c's goroutine.

func (c *communicator) load() (err error) {
	// NCCL puts this above what a program asks for.
	if os.Getenv("NCCL_COMM_BLOCKING") == "1" {
		return errors.New("NCCL_COMM_BLOCKING is 1, and a blocking communicator hangs when a peer fails")
	}
	if c.library, err = nccl.Open(c.transport.device.Driver()); err != nil {
		return err
	}
	version := c.library.Version()
	c.transport.registry.loaded(version)
	if version < nccl.Oldest {
		return fmt.Errorf("NCCL %v is older than %v", version, nccl.Oldest)
	}
	return nil
}

func (c *communicator) name() (err error) {
	if c.rank == 0 {
		c.id, err = c.library.NewID(c.context())
	}
	return err
}

func (c *communicator) join() (err error) {
	if c.handle, err = c.library.Join(c.context(), c.id, c.rank, len(c.peers)); c.handle != 0 {
		c.transport.registry.made()
	}
	if err != nil {
		return err
	}
	return c.awaitReady()
}

// launch queues operations behind the given events, and records the transport's
// event behind them.
func (c *communicator) launch(after [2]transport.Event, operations []nccl.Operation) error {
	t := c.transport
	driver := t.device.Driver()
	t.device.BeginSpinning()
	c.spinning.Store(true)
	for _, event := range after {
		if event == 0 {
			continue
		}
		if err := driver.WaitEvent(c.context(), t.stream, cuda.Event(event)); err != nil {
			return err
		}
	}
	if err := c.library.Launch(c.context(), c.handle, t.stream, operations); err != nil {
		return err
	}
	if err := c.awaitReady(); err != nil {
		return err
	}
	if c.watch == nil {
		c.watch = time.After(watchEvery)
	}
	return driver.RecordEvent(c.context(), t.event, t.stream)
}

func (c *communicator) awaitReady() error {
	for began := time.Now(); c.life.Err() == nil; {
		if ready, err := c.library.Ready(c.context(), c.handle); ready || err != nil {
			return err
		}
		if time.Since(began) < eagerWait {
			// NCCL launches from a thread of its own, which may need this core.
			_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) // cannot fail
			runtime.Gosched()
		} else {
			time.Sleep(nap)
		}
	}
	return c.failure()
}

// check looks for an asynchronous error or a death, and goes on looking while a kernel runs.
func (c *communicator) check() error {
	if _, err := c.library.Ready(c.context(), c.handle); err != nil {
		return err
	}
	// The engine would hear of it too, unless the program's own cuMemFree, waiting for
	// this kernel, has it held up in the driver.
	if slices.ContainsFunc(c.peers, c.transport.env.Died) {
		return errTold
	}
	done, err := c.landed()
	if c.watch = nil; !done {
		c.watch = time.After(watchEvery)
	}
	return err
}
