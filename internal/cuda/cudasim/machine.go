// Package cudasim simulates the CUDA driver for tests. It keeps the rules that
// make the real one awkward, and records breaches that the real one lets pass.
//
// Queued work is as late as the rules allow: it starts only when a query or a
// synchronization asks for it, and the query that starts it reports "not yet".
// So a missing wait gives stale data every time, and an idle machine has no
// goroutines.
package cudasim

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/gorun-hpc/gorun/internal/cuda"
)

// Options describes a Machine.
type Options struct {
	Devices     int   // default 1
	DeviceBytes int64 // of each device; default 4 GiB, which costs nothing until touched
	PinnedBytes int64 // that each process may pin; default 4 GiB
	PeerAccess  bool  // a device may map another device's memory
	NoIPC       bool  // no handle can be opened, as between containers

	// A new allocation may take addresses that an importer still has mapped. In
	// driver 580, opening it gives ErrAlreadyMapped only if both lie in one block
	// and differ in range. RefuseOverlap gives that error across blocks as well,
	// as Open MPI and UCX expect of other drivers.
	RefuseOverlap bool
}

// Machine is a set of devices that simulated processes share.
type Machine struct {
	options Options
	devices []*device

	// mu guards every field of every object of the machine. It is not held while
	// queued work runs, so the race detector sees work that collides.
	mu         sync.Mutex
	progressed sync.Cond // some queued work finished
	lastHandle uint64
	exports    map[cuda.IPCHandle]*export
	twins      map[string]func(*Launch) error
	faults     []error
}

type device struct {
	index int
	uuid  cuda.UUID
	used  int64
}

// NewMachine returns a machine with no processes.
func NewMachine(options Options) *Machine {
	options.Devices = cmp.Or(options.Devices, 1)
	options.DeviceBytes = cmp.Or(options.DeviceBytes, 4<<30)
	options.PinnedBytes = cmp.Or(options.PinnedBytes, 4<<30)
	m := &Machine{
		options: options,
		exports: make(map[cuda.IPCHandle]*export),
		twins:   make(map[string]func(*Launch) error),
	}
	m.progressed.L = &m.mu
	for i := range options.Devices {
		d := &device{index: i}
		copy(d.uuid[:], fmt.Sprintf("cudasim %d", i))
		m.devices = append(m.devices, d)
	}
	return m
}

// Faults returns the breaches of the driver's rules so far, in order.
func (m *Machine) Faults() []error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.faults)
}

// fault records a breach and returns it.
func (m *Machine) fault(format string, args ...any) error {
	err := fmt.Errorf(format, args...)
	m.faults = append(m.faults, err)
	return err
}

// newHandle never repeats itself, so a stale or foreign handle is always noticed.
func (m *Machine) newHandle() uint64 {
	m.lastHandle++
	return m.lastHandle << 4
}
