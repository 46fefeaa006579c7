package host

import (
	"sync/atomic"

	"github.com/gorun-hpc/gorun/transport"
)

// noteBytes is the room for data in a slot, which is one cache line.
const noteBytes = 32

// A slot is a rank's post for one round.
type slot struct {
	round     atomic.Uint64 // storing it publishes the slot and the rank's block
	signature transport.Shape
	note      [noteBytes]byte
}

// A board is where the members of a group meet for collectives, with no messages involved.
//
// They go in rounds: each rank writes its slot and perhaps its block, posts, and
// once all have posted reads what it needs. Slots and blocks have two sides that
// take turns. A rank that writes for round k has seen every post of round k-1,
// so nobody still reads round k-2, and no round needs a second barrier.
type board struct {
	memory []byte // the slots, then the blocks
	rank   int
	peers  []int // each member's rank on the machine
	slots  [2][]*slot
	round  uint64 // the last that this rank posted
	seen   int    // the ranks below this one have posted it too
}

func boardBytes(ranks int) int { return roundUp(2*ranks*slotBytes, page) + 2*ranks*blockBytes }

func (s *Shm) newBoard(memory []byte, g transport.Group) board {
	b := board{memory: memory, rank: g.Rank()}
	for rank := range g.Size() {
		b.peers = append(b.peers, s.local(g.Peer(rank)))
		for side := range b.slots {
			b.slots[side] = append(b.slots[side], overlay[slot](memory, (2*rank+side)*slotBytes))
		}
	}
	return b
}

// outgoing returns where this rank puts n bytes for the next round.
func (b *board) outgoing(n int) []byte { return b.area(b.rank, b.round+1, n) }

// incoming returns the n bytes that rank put out for the round just completed.
func (b *board) incoming(rank, n int) []byte { return b.area(rank, b.round, n) }

func (b *board) area(rank int, round uint64, n int) []byte {
	if n <= noteBytes {
		return b.slots[round%2][rank].note[:n]
	}
	return b.memory[len(b.memory)-(2*rank+int(round%2)+1)*blockBytes:][:n]
}

// nextBlock and lastBlock return the whole of a rank's block, for the next
// round and for the one just completed.
func (b *board) nextBlock(rank int) []byte { return b.area(rank, b.round+1, blockBytes) }
func (b *board) lastBlock(rank int) []byte { return b.area(rank, b.round, blockBytes) }

func (b *board) post(signature *transport.Shape) {
	b.round++
	b.seen = 0
	mine := b.slots[b.round%2][b.rank]
	mine.signature = *signature
	raceRelease(b.peers[b.rank])
	mine.round.Store(b.round)
}

func (b *board) posted(rank int) bool { return b.slots[b.round%2][rank].round.Load() == b.round }

// complete reports whether all ranks have posted the current round.
func (b *board) complete() bool {
	for ; b.seen < len(b.peers); b.seen++ {
		if !b.posted(b.seen) {
			return false
		}
		raceAcquire(b.peers[b.seen])
	}
	return true
}

// compare returns an error unless all ranks posted the same signature.
func (b *board) compare(g transport.Group) error {
	slots := b.slots[b.round%2]
	mine := &slots[b.rank].signature
	for rank, theirs := range slots {
		if rank != b.rank && theirs.signature != *mine {
			return transport.Compare(g, func(rank int) transport.Shape { return slots[rank].signature })
		}
	}
	return nil
}
