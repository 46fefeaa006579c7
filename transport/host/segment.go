package host

import (
	"sync/atomic"
	"unsafe"

	"github.com/gorun-hpc/gorun/internal/arena"
	"github.com/gorun-hpc/gorun/internal/bootstrap"
)

// Invariant: the types laid over the segment hold no pointers, are valid when
// all zero, and lie at multiples of their alignment. overlay checks the bounds.
// None is used after the segment is unmapped.

const (
	// line is the unit that cores fight over: two cache lines, since CPUs fetch
	// them in pairs.
	line = 128
	page = 4096
)

// A segment is the memory that a machine's ranks share. It is sparse: a ring
// takes memory only once it is used.
//
//	mailboxes  one for each rank
//	rings      one for each ordered pair of ranks
//
// Its file goes on with places for the boards of groups.
type segment struct {
	layout
	memory []byte
}

type layout struct {
	ranks    int
	ringData int // bytes for payloads in each ring
	rings    int // their offset
	total    int
}

const (
	mailboxBytes = int(unsafe.Sizeof(mailbox{})+line-1) / line * line
	slotBytes    = int(unsafe.Sizeof(slot{})+line-1) / line * line
	doorBytes    = int(unsafe.Sizeof(door{})+line-1) / line * line
	ringHead     = int(unsafe.Sizeof(ring{})+page-1) / page * page
)

func layoutFor(ranks int) layout {
	l := layout{ranks: ranks, ringData: ringDataBytes(ranks)}
	l.rings = roundUp(ranks*mailboxBytes, page)
	l.total = l.rings + ranks*ranks*(ringHead+l.ringData)
	return l
}

// boardOffset returns where in the file the board with that number starts.
func (l *layout) boardOffset(number int) int {
	// Mappings start at a multiple of the page size, which is 64 KiB on some machines.
	const unit = 64 << 10
	return roundUp(l.total, unit) + number*roundUp(boardBytes(l.ranks), unit)
}

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }

// A mailbox is where others reach a rank. Every sender reads it, so it is
// written rarely.
type mailbox struct {
	news     atomic.Uint32 // goes up after a change to senders or to any rank's presence
	asleep   atomic.Bool   // whoever clears it rings the rank's bell
	presence atomic.Uint32
	senders  [bootstrap.MaxRanks / 64]atomic.Uint64 // the ranks whose ring to this one is in use
	arena    arena.Place                            // set before any address in it is given out
	hasArena atomic.Bool
}

func (m *mailbox) hasSender(rank int) bool { return m.senders[rank/64].Load()>>(rank%64)&1 != 0 }

func overlay[T any](memory []byte, offset int) *T {
	var zero T
	return (*T)(unsafe.Pointer(unsafe.SliceData(memory[offset:][:unsafe.Sizeof(zero)])))
}

func (s *segment) mailbox(rank int) *mailbox { return overlay[mailbox](s.memory, rank*mailboxBytes) }

func (s *segment) ring(from, to int) (*ring, []byte) {
	offset := s.rings + (to*s.ranks+from)*(ringHead+s.ringData)
	return overlay[ring](s.memory, offset), s.memory[offset+ringHead:][:s.ringData]
}
