// Package nccl is the only package that calls NCCL. It opens the library at run
// time, so one binary runs with or without it.
package nccl

import (
	"fmt"

	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/elem"
)

// Library is NCCL: the real one, or a simulated one in tests. Its communicators
// do not block. Each takes calls from one goroutine at a time, and after Join or
// Launch only Ready and Abort until it is ready. A method makes its Context
// current for the call. A failure that NCCL reports matches its Code under errors.Is.
type Library interface {
	// Version may be older than Oldest, and then no other method may be called.
	Version() Version
	// NewID starts a thread that listens until all ranks have come to Join.
	NewID(c cuda.Context) (ID, error)
	// Join starts making a communicator. One that is not 0 is due an Abort, even
	// if it came with an error.
	Join(c cuda.Context, id ID, rank, size int) (Comm, error)
	// Ready reports whether the last Join has finished, or the last Launch is on
	// its stream. After an error, kernels may never end without an Abort.
	Ready(c cuda.Context, comm Comm) (bool, error)
	// Launch starts queueing operations on s, as one group.
	Launch(c cuda.Context, comm Comm, s cuda.Stream, operations []Operation) error
	// Abort has comm's kernels give up, and releases it. It may wait until every
	// live rank on this machine has called it too.
	Abort(c cuda.Context, comm Comm) error
}

// Comm is an ncclComm_t.
type Comm uintptr

// ID is an ncclUniqueId.
type ID [128]byte

// Version is a release, as in NCCL_VERSION_CODE.
type Version int

const (
	// Oldest is the first release that gorun uses.
	Oldest Version = 21800
	// WithScatter is the first that has Scatter, Gather and AlltoAll.
	WithScatter Version = 22803
)

func (v Version) String() string {
	major := Version(10000)
	if v < major { // the encoding before 2.9
		major = 1000
	}
	return fmt.Sprintf("%d.%d.%d", v/major, v%major/100, v%100)
}

// Function names one of NCCL's.
type Function uint8

// The functions that move data.
const (
	Broadcast Function = iota
	Reduce
	AllReduce
	Scatter
	Gather
	AllGather
	ReduceScatter
	AlltoAll
	Send
	Recv
)

// Operation is a call of a Function, which ignores the fields that it does not take.
type Operation struct {
	Function   Function
	Send, Recv cuda.Ptr
	Count      int       // elements in a block
	Type       elem.Type // one that HasType
	Op         elem.Op   // one that HasOp
	Peer       int       // or root
}

// A constant is a name in nccl.h with its value.
type constant struct {
	name  string
	value uint32
}

var dataTypes = map[elem.Type]constant{
	elem.TypeInt8: {"ncclInt8", 0}, elem.TypeUint8: {"ncclUint8", 1},
	elem.TypeInt32: {"ncclInt32", 2}, elem.TypeUint32: {"ncclUint32", 3},
	elem.TypeInt64: {"ncclInt64", 4}, elem.TypeUint64: {"ncclUint64", 5},
	elem.TypeFloat16: {"ncclFloat16", 6}, elem.TypeFloat32: {"ncclFloat32", 7},
	elem.TypeFloat64: {"ncclFloat64", 8}, elem.TypeBFloat16: {"ncclBfloat16", 9},
}

var reductions = map[elem.Op]constant{
	elem.Sum: {"ncclSum", 0}, elem.Prod: {"ncclProd", 1}, elem.Max: {"ncclMax", 2}, elem.Min: {"ncclMin", 3},
	elem.Avg: {"ncclAvg", 4},
}

// HasType reports whether NCCL has a type for t.
func HasType(t elem.Type) bool {
	_, ok := dataTypes[t]
	return ok
}

// HasOp reports whether NCCL has a reduction of op's name.
func HasOp(op elem.Op) bool {
	_, ok := reductions[op]
	return ok
}
