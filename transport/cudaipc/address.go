package cudaipc

import (
	"encoding/binary"

	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/transport"
)

// An address says where a rank's device buffer is. A handle exists only for a
// whole allocation, so a buffer is an allocation and an offset.
type address struct {
	owner   int // not on the wire
	process cuda.ProcessID
	device  cuda.UUID
	id      cuda.BufferID
	base    cuda.Ptr // in the owner's process; 0 for a buffer that was left out
	size    int      // of the allocation
	offset  int
	handle  cuda.IPCHandle // zero unless the allocation is exported
	bounce  bool           // the allocation is its owner's bounce buffer
}

const addressBytes = 5*8 + len(cuda.UUID{}) + len(cuda.IPCHandle{}) + 1

func (a *address) appendTo(b []byte) []byte {
	for _, word := range [...]uint64{uint64(a.process), uint64(a.id), uint64(a.base), uint64(a.size), uint64(a.offset)} {
		b = binary.LittleEndian.AppendUint64(b, word)
	}
	return append(append(append(b, a.device[:]...), a.handle[:]...), bit(a.bounce))
}

func bit(set bool) byte {
	if set {
		return 1
	}
	return 0
}

func decodeAddress(owner int, b []byte) address {
	word := func(i int) uint64 { return binary.LittleEndian.Uint64(b[8*i:]) }
	return address{
		owner:   owner,
		process: cuda.ProcessID(word(0)),
		id:      cuda.BufferID(word(1)),
		base:    cuda.Ptr(word(2)),
		size:    int(word(3)),
		offset:  int(word(4)),
		device:  cuda.UUID(b[40:]),
		handle:  cuda.IPCHandle(b[40+len(cuda.UUID{}):]),
		bounce:  b[addressBytes-1] != 0,
	}
}

func (a *address) exported() bool { return a.handle != cuda.IPCHandle{} }

func (a address) plus(bytes int) address {
	a.offset += bytes
	return a
}

// shareGPU reports whether one rank should queue the work of the owners of a and b.
func (t *Transport) shareGPU(a, b *address) bool {
	return a.owner == b.owner || a.device == b.device && !t.gpuPerRank
}

// locate returns the address of b, with a handle if export is set and the
// allocation can have one.
func (t *Transport) locate(b transport.Buffer, export bool) (address, error) {
	if err := t.open(); err != nil {
		return address{}, err
	}
	a := address{owner: t.rank, process: t.process, device: t.device.UUID()}
	if b.Len() == 0 {
		return a, nil
	}
	p := cuda.Ptr(b.Device())
	allocation, found, err := t.device.Driver().Lookup(p)
	if err != nil {
		return a, err
	}
	if !found {
		return a, errFreedInUse
	}
	a.id, a.base, a.size, a.offset = allocation.ID, allocation.Base, allocation.Size, int(p-allocation.Base)
	if export && allocation.Exportable {
		a.handle = t.exports.handle(t.device.Driver(), allocation)
	}
	return a, nil
}
