package kernels

import (
	"encoding/binary"

	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/errs"
)

const (
	packBytes    = 16 // the widest access that a thread can make
	blockThreads = 256
	maxBlocks    = 1 << 16 // beyond this, threads loop
)

// The layout of Job in reduce.cu.
const (
	countAt    = 0
	headAt     = 8
	packsAt    = 16
	dstCountAt = 24
	srcCountAt = 28
	dstsAt     = 32
	srcsAt     = dstsAt + 8*MaxBuffers
	jobBytes   = srcsAt + 8*MaxBuffers
)

// kernel identifies an entry of reduce.ptx.
type kernel struct {
	op elem.Op
	t  elem.Type
}

func (k kernel) String() string {
	if k.t.IsLoc() {
		k.t = k.t.LocValue()
	}
	return k.op.String() + "_" + k.t.String()
}

// kernelFor returns the kernel that gives the bits of op on t. Sharing kernels nearly
// halves the code that the driver must compile.
func kernelFor(t elem.Type, op elem.Op) kernel {
	switch {
	case op == elem.And || op == elem.Or || op == elem.Xor:
		return kernel{op, elem.TypeUint8}
	case (op == elem.Sum || op == elem.Prod) && t.IsInteger():
		return kernel{op, unsignedOfSize[t.Size()]}
	case op == elem.Sum || op == elem.Avg:
		return kernel{op, t.Component()}
	default:
		return kernel{op, t}
	}
}

var unsignedOfSize = [...]elem.Type{1: elem.TypeUint8, 2: elem.TypeUint16, 4: elem.TypeUint32, 8: elem.TypeUint64}

// job is one launch. It counts elements of its kernel's type: a head, then
// whole packs that are aligned in every buffer, then a tail.
type job struct {
	kernel             kernel
	dsts, srcs         []cuda.Ptr
	count, head, packs int
}

// newJob refuses what would crash a kernel, since that ends CUDA for the process.
func newJob(t elem.Type, op elem.Op, dsts, srcs []cuda.Ptr, count int) (job, error) {
	switch {
	case !op.Fits(t):
		return job{}, errs.Invalidf("%v is not defined on %v", op, t)
	case min(len(dsts), len(srcs)) < 1 || max(len(dsts), len(srcs)) > MaxBuffers:
		return job{}, errs.Invalidf("%d sources and %d destinations: a kernel takes 1 to %d of each", len(srcs), len(dsts), MaxBuffers)
	case count < 0:
		return job{}, errs.Invalidf("the count is %d", count)
	}
	alignment, alike := cuda.Ptr(t.Align()), true
	for _, ptrs := range [...][]cuda.Ptr{dsts, srcs} {
		for _, p := range ptrs {
			if p&(alignment-1) != 0 {
				return job{}, errs.Invalidf("the device pointer %#x is not aligned for %v", p, t)
			}
			alike = alike && p%packBytes == srcs[0]%packBytes
		}
	}

	k := kernelFor(t, op)
	size := k.t.Size()
	j := job{kernel: k, dsts: dsts, srcs: srcs, count: count * (t.Size() / size)}
	if toAligned := int(-srcs[0] % packBytes); alike && toAligned%size == 0 && !t.IsLoc() {
		j.head = min(toAligned/size, j.count)
		j.packs = (j.count - j.head) / j.lanes()
	}
	return j, nil
}

func (j job) lanes() int { return packBytes / j.kernel.t.Size() }

// shape gives each pack a thread, and each element outside the packs too.
func (j job) shape() (grid, block cuda.Dim) {
	threads := max(j.packs, j.count-j.packs*j.lanes())
	blocks := min((threads+blockThreads-1)/blockThreads, maxBlocks)
	return cuda.Dim{X: blocks, Y: 1, Z: 1}, cuda.Dim{X: blockThreads, Y: 1, Z: 1}
}

func (j job) encode(params *[jobBytes]byte) {
	clear(params[:])
	order := binary.LittleEndian
	order.PutUint64(params[countAt:], uint64(j.count))
	order.PutUint64(params[headAt:], uint64(j.head))
	order.PutUint64(params[packsAt:], uint64(j.packs))
	order.PutUint32(params[dstCountAt:], uint32(len(j.dsts)))
	order.PutUint32(params[srcCountAt:], uint32(len(j.srcs)))
	for i, p := range j.dsts {
		order.PutUint64(params[dstsAt+8*i:], uint64(p))
	}
	for i, p := range j.srcs {
		order.PutUint64(params[srcsAt+8*i:], uint64(p))
	}
}
