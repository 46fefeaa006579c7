// Package transporttest is the conformance suite for transports.
package transporttest

import (
	"testing"

	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/cuda/cudasim"
	"github.com/gorun-hpc/gorun/internal/cuda/cudatest"
	"github.com/gorun-hpc/gorun/transport"
)

// Subject is a transport under test.
type Subject struct {
	Factory transport.Factory
	// Device says that its Mover, Offload or Stager is for device buffers, and
	// not for host buffers. Those tests run on a simulated driver, and on the
	// real one if there is a GPU.
	Device bool
	// Network says that it works between machines. Each rank then pretends to be on
	// one of its own, and a Link may connect on first use.
	Network bool
}

// Run checks every role that the subject plays: first against the contracts in
// package transport, then under the library, with goroutines and with processes
// as ranks. The processes are the test binary, started again to run the calling
// test, so that test's name must not vary.
func Run(t *testing.T, s Subject) {
	sample := newRig(t, s, nil).ends[0].transport
	_, isLink := sample.(transport.Link)
	_, isMover := sample.(transport.Mover)
	_, isOffload := sample.(transport.Offload)
	_, isStager := sample.(transport.Stager)
	if !isLink && !isMover && !isOffload && !isStager {
		t.Fatalf("%T plays no role", sample)
	}
	l := library{Subject: s, name: sample.Name()}

	if isLink {
		t.Run("Link", func(t *testing.T) { testLink(t, s) })
	}
	if isMover {
		t.Run("Mover", func(t *testing.T) { s.onRigs(t, testMover) })
	}
	if isStager {
		t.Run("Stager", func(t *testing.T) { s.onRigs(t, testStager) })
	}
	if isLink || isMover || isStager {
		t.Run("Messages", func(t *testing.T) { l.run(t, l.messages) })
	}
	if _, isPacker := sample.(transport.Packer); isPacker {
		t.Run("Strided", func(t *testing.T) { l.run(t, l.strided(sample)) })
	}
	if isOffload {
		t.Run("Collectives", func(t *testing.T) { l.run(t, l.collectives) })
		t.Run("Groups", func(t *testing.T) { l.run(t, l.groups) })
		t.Run("Mismatch", func(t *testing.T) { l.run(t, l.mismatch) })
		t.Run("Abandoned", func(t *testing.T) { l.run(t, l.abandoned) })
		t.Run("Interrupted", func(t *testing.T) { l.run(t, l.interrupted) })
	}
}

func (s Subject) onRigs(t *testing.T, test func(*rig)) {
	if !s.Device {
		test(newRig(t, s, nil))
		return
	}
	t.Run("sim", func(t *testing.T) {
		machine := cudatest.Machine(t, cudasim.Options{})
		test(newRig(t, s, func() cuda.Driver { return machine.NewProcess() }))
	})
	t.Run("real", func(t *testing.T) {
		driver := cudatest.Real(t)
		test(newRig(t, s, func() cuda.Driver { return driver }))
	})
}
