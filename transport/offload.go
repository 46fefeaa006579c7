package transport

import (
	"fmt"

	"github.com/gorun-hpc/gorun/internal/elem"
)

// Offload runs whole collectives, one at a time and in the same order on all ranks.
//
// Ranks may call different things by mistake. So before a task writes to a
// buffer, it compares all ranks' signatures, itself or by running a nested
// call, and if they differ it ends on every rank with a [*MismatchError].
type Offload interface {
	Transport
	// Start begins c, which stays valid until the task is done. It returns nil
	// to decline from c's fields alone; a task that declines later, with
	// [ErrDeclined], does so on all ranks.
	Start(c *Call) Task
}

// Group is the set of ranks that a collective runs on.
type Group interface {
	Rank() int
	Size() int
	// Nest starts a collective on host buffers as a step of the running one,
	// which touches no peer's memory until that step is done.
	Nest(c Call) Task
	// Err is not nil once the collective has to be given up. A task checks it
	// whenever it would wait for a peer, and ends with it.
	Err() error
	// Expose records that peers may from now on reach this rank's buffers. If
	// the collective is given up, the engine then waits for them to stop.
	Expose()
	// Lost returns the error for a peer that left while it was needed.
	Lost(peer int) error
}

// Type is the type of a buffer's elements.
type Type = elem.Type

// Op is a built-in reduction.
type Op = elem.Op

// Kind names a collective.
type Kind uint8

// The collectives.
const (
	Barrier Kind = iota
	Broadcast
	Reduce
	Allreduce
	Scatter
	Gather
	Allgather
)

var kindNames = [...]string{"Barrier", "Broadcast", "Reduce", "Allreduce", "Scatter", "Gather", "Allgather"}

func (k Kind) String() string { return kindNames[k] }

// Reduces reports whether k takes an Op.
func (k Kind) Reduces() bool { return k == Reduce || k == Allreduce }

// Rooted reports whether k takes a root.
func (k Kind) Rooted() bool { return k == Broadcast || k == Reduce || k == Scatter || k == Gather }

// Shape is the part of a collective that is the same on every rank. It holds no
// pointers.
type Shape struct {
	Kind   Kind
	Type   Type
	Op     Op
	Device bool // the buffers are in device memory
	Root   int32
	Count  int // elements in a block, which is what one rank gives or gets
}

// Refused as a Shape's Count stands for a call whose arguments were invalid. It
// still takes its turn, so that the other ranks hear of it and do not wait.
const Refused = -1

// Bytes returns the size of a block.
func (s *Shape) Bytes() int { return s.Count * s.Type.Size() }

func (s Shape) String() string {
	if s.Count == Refused {
		return fmt.Sprintf("%v with invalid arguments", s.Kind)
	}
	if s.Kind == Barrier {
		return s.Kind.String()
	}
	args := fmt.Sprintf("%d %v", s.Count, s.Type)
	if s.Count == 0 {
		args = "no elements"
	}
	if s.Device {
		args += " on the GPU"
	}
	if s.Kind.Reduces() {
		args += fmt.Sprintf(", %v", s.Op)
	}
	if s.Kind.Rooted() {
		args += fmt.Sprintf(", root %d", s.Root)
	}
	return fmt.Sprintf("%v(%s)", s.Kind, args)
}

// Call is one rank's part in a collective.
//
// A buffer holds one block, but for Send in Scatter and Recv in the gathers,
// which hold one for each rank. A buffer that the rank does not need is empty:
// Broadcast uses Send on the root and Recv elsewhere. The two overlap only in
// place, where the block that a rank would pass to itself is already there.
type Call struct {
	Shape
	// Signature is what the program called. In a nested call it differs from Shape.
	Signature  Shape
	Send, Recv Buffer
	Group      Group
}

// Vote returns the nested call that gathers every rank's ballot into all.
func (c *Call) Vote(ballot, all []byte) Call {
	return Call{
		Shape:     Shape{Kind: Allgather, Type: elem.TypeUint8, Count: len(ballot)},
		Signature: c.Signature,
		Send:      HostBuffer(ballot),
		Recv:      HostBuffer(all),
	}
}
