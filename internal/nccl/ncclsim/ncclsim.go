// Package ncclsim simulates NCCL on the streams of package cudasim. It keeps the
// rules that make the real one awkward: a launch reaches its stream only once
// Ready has been asked, a kernel waits for its peers until it is aborted, and
// Abort waits for all ranks. A call that breaks a rule fails.
package ncclsim

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"sync"

	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/cuda/cudasim"
	"github.com/gorun-hpc/gorun/internal/nccl"
	"github.com/gorun-hpc/gorun/internal/setup"
)

// CommunicatorBytes is the device memory that a communicator takes on each rank.
const CommunicatorBytes = 64 << 20

// Options describes a Network.
type Options struct {
	Version nccl.Version // default nccl.WithScatter
	// SharedGPU lets ranks share a device, as a different NCCL_HOSTID for each does.
	SharedGPU bool
	// Remote says that the other ranks are in other OS processes. They seem to have
	// joined, and nothing ever comes from them.
	Remote bool
	// Fault, unless nil, is asked whether a rank of a communicator fails at a Point.
	Fault func(at Point, rank int) error
}

// A Point is where a failure can be injected.
type Point string

// The points. At all but the first, the error comes from Ready.
const (
	Naming     Point = "naming"     // in NewID, which is taken for rank 0's
	Joining    Point = "joining"    // before the rank has met the others
	Connecting Point = "connecting" // before a kernel is queued
	Running    Point = "running"    // in a kernel, which then never ends
)

// Network is the NCCL of all processes of a simulated machine.
type Network struct {
	options Options

	mu      sync.Mutex // guards every field of every object of the network
	changed sync.Cond
	last    uint64
	cliques map[nccl.ID]*clique
	ends    map[nccl.Comm]*end
}

// A clique is the ends of one communicator.
type clique struct {
	ends []*end
	mail map[route][][]byte
}

type route struct{ from, to int }

type end struct {
	clique     *clique
	rank, size int
	process    *cudasim.Process
	context    cuda.Context
	gpu        cuda.UUID
	memory     cuda.Ptr

	joined  bool         // Ready has said so
	pending func() error // queues the last launch
	asked   bool         // Ready has said "not yet" to it
	err     error
	aborted bool
}

// New returns a network with no communicators.
func New(options Options) *Network {
	options.Version = cmp.Or(options.Version, nccl.WithScatter)
	n := &Network{options: options, cliques: map[nccl.ID]*clique{}, ends: map[nccl.Comm]*end{}}
	n.changed.L = &n.mu
	return n
}

// Install is the collective.Option that gives n to a job's simulated drivers.
func (n *Network) Install(s *setup.Setup) {
	load := s.Driver
	s.Driver = func(rank int) (cuda.Driver, error) {
		driver, err := load(rank)
		if p, simulated := driver.(*cudasim.Process); simulated {
			return Driver{p, n}, nil
		}
		return driver, err
	}
}

// Driver is a simulated process that has NCCL.
type Driver struct {
	*cudasim.Process
	Network *Network
}

// NCCL implements nccl.Provider.
func (d Driver) NCCL() nccl.Library { return library{d.Network, d.Process} }

// Live counts the ends of communicators that have not been aborted, and the IDs
// that still wait for a rank.
func (n *Network) Live() (ends, ids int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return len(n.ends), len(n.cliques)
}

func (n *Network) fault(at Point, rank int) error {
	if n.options.Fault == nil {
		return nil
	}
	return n.options.Fault(at, rank)
}

// library is one process's view of a Network.
type library struct {
	*Network
	process *cudasim.Process
}

func (l library) Version() nccl.Version { return l.options.Version }

func (l library) NewID(cuda.Context) (id nccl.ID, err error) {
	if err := l.fault(Naming, 0); err != nil {
		return id, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.last++
	binary.LittleEndian.PutUint64(id[len(id)-8:], l.last)
	l.cliques[id] = &clique{mail: map[route][][]byte{}}
	return id, nil
}

func (l library) Join(c cuda.Context, id nccl.ID, rank, size int) (nccl.Comm, error) {
	e := &end{rank: rank, size: size, process: l.process, context: c, clique: &clique{mail: map[route][][]byte{}}}
	e.err = cmp.Or(e.allocate(), l.fault(Joining, rank))
	l.mu.Lock()
	defer l.mu.Unlock()
	l.last++
	comm := nccl.Comm(l.last)
	l.ends[comm] = e
	if e.err != nil || l.options.Remote {
		return comm, nil
	}
	q := l.cliques[id]
	if q == nil {
		return comm, fmt.Errorf("%w: no rank listens for this ID", nccl.ErrSystem)
	}
	if e.clique, q.ends = q, append(q.ends, e); len(q.ends) == size {
		delete(l.cliques, id)
	}
	return comm, nil
}

func (e *end) allocate() (err error) {
	if e.memory, err = e.process.Alloc(e.context, CommunicatorBytes); err != nil {
		return fmt.Errorf("%w: %w", nccl.ErrUnhandledCUDA, err)
	}
	a, _, err := e.process.Lookup(e.memory)
	if err == nil {
		_, e.gpu, err = e.process.Identify(a.Ordinal)
	}
	return err
}

// with runs body on comm's end, under the lock.
func (l library) with(c cuda.Context, comm nccl.Comm, body func(*end) error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	e := l.ends[comm]
	if e == nil || e.aborted || e.context != c {
		return fmt.Errorf("%w: this context has no communicator %d", nccl.ErrInvalidArgument, comm)
	}
	return body(e)
}

func (l library) Ready(c cuda.Context, comm nccl.Comm) (ready bool, err error) {
	err = l.with(c, comm, func(e *end) error {
		switch {
		case e.err != nil:
		case !e.joined:
			l.meet(e)
		case e.pending != nil && !e.asked:
			e.asked = true
		case e.pending != nil:
			if e.err = l.fault(Connecting, e.rank); e.err == nil {
				e.err = e.pending()
			}
			e.pending = nil
		}
		ready = e.err == nil && e.joined && e.pending == nil
		return e.err
	})
	return ready, err
}

func (l library) meet(e *end) {
	ends := e.clique.ends
	if e.joined = len(ends) == e.size || l.options.Remote; !e.joined || l.options.SharedGPU {
		return
	}
	for i, other := range ends {
		if slices.ContainsFunc(ends[:i], func(earlier *end) bool { return earlier.gpu == other.gpu }) {
			e.err = fmt.Errorf("%w: Duplicate GPU detected", nccl.ErrInvalidUsage)
		}
	}
}

func (l library) Launch(c cuda.Context, comm nccl.Comm, s cuda.Stream, operations []nccl.Operation) error {
	return l.with(c, comm, func(e *end) error {
		if !e.joined || e.pending != nil || e.err != nil {
			return fmt.Errorf("%w: the communicator is not ready", nccl.ErrInvalidArgument)
		}
		var pointers []cuda.Ptr
		for _, o := range operations {
			if err := e.check(o, l.options.Version); err != nil {
				return fmt.Errorf("%w: %+v: %w", nccl.ErrInvalidArgument, o, err)
			}
			pointers = append(pointers, o.Send, o.Recv)
		}
		k := kernel{l.Network, e, slices.Clone(operations)}
		e.asked = false
		e.pending = func() error { return l.process.Enqueue(c, s, pointers, k.run) }
		return nil
	})
}

// Abort leaves a queued kernel on its stream, as NCCL does for all but the last
// of a process's ranks.
func (l library) Abort(c cuda.Context, comm nccl.Comm) error {
	return l.with(c, comm, func(e *end) error {
		e.aborted = true
		l.changed.Broadcast()
		for slices.ContainsFunc(e.clique.ends, func(other *end) bool { return !other.aborted }) {
			l.changed.Wait()
		}
		delete(l.ends, comm)
		return l.process.Free(c, e.memory)
	})
}
