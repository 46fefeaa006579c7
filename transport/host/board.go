package host

import (
	"math/bits"
	"sync/atomic"

	"github.com/gorun-hpc/gorun/internal/bootstrap"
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

// A door is where members sign out when they close the group.
type door struct {
	leavers atomic.Uint32 // those that are done with the board; Retire reads it from the file
	left    [bootstrap.MaxRanks / 64]atomic.Uint64
}

// A board is where the members of a group meet for collectives, with no messages involved.
//
// They go in rounds: each rank writes its slot and perhaps its block, posts, and
// once all have posted reads what it needs. Slots and blocks have two sides that
// take turns. A rank that writes for round k has seen every post of round k-1,
// so nobody still reads round k-2, and no round needs a second barrier.
type board struct {
	memory []byte // the door, the slots, then the blocks
	door   *door
	rank   int
	peers  []int // each member's rank on the machine
	slots  [2][]*slot
	round  uint64 // the last that this rank posted
	seen   int    // the ranks below this one have posted it too
}

func boardBytes(ranks int) int {
	return roundUp(doorBytes+2*ranks*slotBytes, page) + 2*ranks*blockBytes
}

func (s *Shm) newBoard(memory []byte, g transport.Group) board {
	b := board{memory: memory, door: overlay[door](memory, 0), rank: g.Rank()}
	for rank := range g.Size() {
		b.peers = append(b.peers, s.local(g.Peer(rank)))
		for side := range b.slots {
			b.slots[side] = append(b.slots[side], overlay[slot](memory, doorBytes+(2*rank+side)*slotBytes))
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

// leave signs out, wakes those who wait for this rank, and reports whether it was the last.
//
// A waiter posts and then reads the door, so it sees the leaver or the leaver sees it.
func (b *board) leave(wake func(peer int)) (last bool) {
	b.door.left[b.rank/64].Or(1 << (b.rank % 64))
	for rank, theirs := range b.slots[(b.round+1)%2] {
		if theirs.round.Load() > b.round {
			wake(b.peers[rank])
		}
	}
	return int(b.door.leavers.Add(1)) == len(b.peers)
}

// deserter returns a rank that has left without posting the current round, if there is one.
func (b *board) deserter() (rank int, ok bool) {
	for word := range (len(b.peers) + 63) / 64 {
		for left := b.door.left[word].Load(); left != 0; left &= left - 1 {
			if rank = 64*word + bits.TrailingZeros64(left); !b.posted(rank) {
				return rank, true
			}
		}
	}
	return 0, false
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
