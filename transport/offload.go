package transport

import "fmt"

// Offload runs whole collectives. Those of one Group come one at a time, and in
// the same order on all its members. Those of different Groups may overlap, and
// start in any order, so one must never wait for what another holds.
//
// Ranks may call different things by mistake, and so reach different Offloads.
// Before a task writes to a buffer it therefore runs a nested call, which compares
// all ranks' signatures, and it ends with that call's error. Only an Offload that
// takes Barriers compares them itself: see [Compare].
type Offload interface {
	Transport
	// Start begins c, which stays valid until the task is done. It returns nil
	// to decline from c's Shape and Group alone; a task that declines later, with
	// [ErrDeclined], does so on all ranks. It must decline a Kind, or a reduction's
	// Type or Op, that it does not know: programs define their own.
	Start(c *Call) Task
}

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
	ReduceScatter
	Alltoall
	Scan
	Exscan
	// The rest occur only in a Signature.
	Scatterv
	Gatherv
	Allgatherv
	Alltoallv
	Dup
	Split
)

var kindNames = [...]string{
	"Barrier", "Broadcast", "Reduce", "Allreduce", "Scatter", "Gather", "Allgather", "ReduceScatter", "Alltoall",
	"Scan", "Exscan", "Scatterv", "Gatherv", "Allgatherv", "Alltoallv", "Dup", "Split",
}

func (k Kind) String() string { return kindNames[k] }

// Reduces reports whether k takes an Op.
func (k Kind) Reduces() bool {
	return k.among(1<<Reduce | 1<<Allreduce | 1<<ReduceScatter | 1<<Scan | 1<<Exscan)
}

// Scatters reports whether k's Send holds a block for each rank.
func (k Kind) Scatters() bool {
	return k.among(1<<Scatter | 1<<ReduceScatter | 1<<Alltoall | 1<<Scatterv | 1<<Alltoallv)
}

// Gathers reports whether k's Recv holds a block for each rank.
func (k Kind) Gathers() bool {
	return k.among(1<<Gather | 1<<Allgather | 1<<Alltoall | 1<<Gatherv | 1<<Allgatherv | 1<<Alltoallv)
}

// Rooted reports whether k takes a root.
func (k Kind) Rooted() bool {
	return k.among(1<<Broadcast | 1<<Reduce | 1<<Scatter | 1<<Gather | 1<<Scatterv | 1<<Gatherv)
}

func (k Kind) among(set uint32) bool { return set>>k&1 != 0 }

// Shape is the part of a collective that is the same on every rank. It holds no
// pointers.
type Shape struct {
	Kind    Kind
	Op      Op
	Device  bool // the buffers are in device memory
	Strided bool // some rank's may have gaps; see [Packer]
	Type    Type
	Root    int32
	Count   int // elements in a block, which is what one rank gives or gets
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
	switch s.Kind {
	case Barrier, Allgatherv, Alltoallv, Dup, Split:
		return s.Kind.String()
	case Scatterv, Gatherv:
		return fmt.Sprintf("%v(root %d)", s.Kind, s.Root)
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
// A buffer holds one block, or one for each rank: see [Kind.Scatters] and
// [Kind.Gathers]. A buffer that the rank does not need is empty: Broadcast uses
// Send on the root and Recv elsewhere, and Exscan has no Recv on rank 0. The two overlap only in place, which each
// rank chooses for itself: they are the same, or the shorter is this rank's block
// of the longer.
type Call struct {
	Shape
	// Signature is what the program called. In a nested call it differs from Shape.
	Signature  Shape
	Send, Recv Buffer
	Group      Group
	// After is for a [Follower]. Its events last until the task is done.
	After [2]Event
}

// Vote returns the nested call that gathers every rank's ballot into all.
func (c *Call) Vote(ballot, all []byte) Call {
	return Call{
		Shape:     Shape{Kind: Allgather, Type: Uint8, Count: len(ballot)},
		Signature: c.Signature,
		Send:      HostBuffer(ballot),
		Recv:      HostBuffer(all),
	}
}
