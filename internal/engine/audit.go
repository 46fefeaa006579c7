package engine

import (
	"fmt"
	"math/bits"

	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/errs"
	"github.com/gorun-hpc/gorun/transport"
)

// An audit is what the ranks of a v form add up before they move anything.
//
// Each adds a digest of every part that it sends, and subtracts one of every part
// that it expects. So one small Allreduce checks all pairs: the sum is zero if they
// agree, and else is not, but for a chance of 2⁻⁶⁴.
type audit [8]uint32

// The words of an audit. All but the balance count ranks.
const (
	balanceLow = iota
	balanceHigh
	swappers // in an Alltoallv that is in place
	crowded  // with more parts than a logarithmic algorithm has messages
	tooWide  // and those after it: with a part that does not fit each of paddings
)

// paddings are the block sizes to which small parts may be padded.
var paddings = [len(audit{}) - tooWide]int{16, 64, 256, 1024}

// A claim is what one end says of a part. That of an empty part is zero.
type claim struct {
	size   int
	elem   elem.Type
	device uint32
}

func claimOf(b *Buffer) claim {
	if b == nil || b.Len() == 0 {
		return claim{}
	}
	return claim{b.Len(), b.Type, bit(b.OnDevice())}
}

func (c claim) String() string {
	switch {
	case c.size == 0:
		return "no elements"
	case c.device != 0:
		return fmt.Sprintf("%d %v on the GPU", c.elem.Count(c.size), c.elem)
	default:
		return fmt.Sprintf("%d %v", c.elem.Count(c.size), c.elem)
	}
}

func (c claim) digest(from, to int) (h uint64) {
	for _, word := range [...]uint64{uint64(from)<<32 | uint64(to), uint64(c.size), uint64(c.elem)<<32 | uint64(c.device)} {
		// The finalizer of SplitMix64, which is the same in every process.
		h += word + 0x9e3779b97f4a7c15
		h = (h ^ h>>30) * 0xbf58476d1ce4e5b9
		h = (h ^ h>>27) * 0x94d049bb133111eb
		h ^= h >> 31
	}
	return h
}

// partFor returns the part of a side that this rank shares with rank, or nil.
func (u *uneven) partFor(rank int, side []Buffer, sliced bool) *Buffer {
	switch {
	case len(side) == 0, !sliced && u.Kind.Rooted() && rank != u.Root:
		return nil
	case sliced:
		return &side[rank]
	default:
		return &side[0]
	}
}

func (u *uneven) sentTo(rank int) claim { return claimOf(u.partFor(rank, u.Send, u.Kind.Scatters())) }

func (u *uneven) expectedFrom(rank int) claim {
	return claimOf(u.partFor(rank, u.Recv, u.Kind.Gathers()))
}

func (u *uneven) ownAudit() (a audit) {
	me, size, partners := u.group.rank, u.group.Size(), 0
	for rank := range size {
		sent, expected := u.sentTo(rank), u.expectedFrom(rank)
		if sent.size == 0 && expected.size == 0 {
			continue
		}
		if sent.size > 0 {
			h := sent.digest(me, rank)
			a[balanceLow], a[balanceHigh] = a[balanceLow]+uint32(h), a[balanceHigh]+uint32(h>>32)
		}
		if expected.size > 0 {
			h := expected.digest(rank, me)
			a[balanceLow], a[balanceHigh] = a[balanceLow]-uint32(h), a[balanceHigh]-uint32(h>>32)
		}
		partners++
	}
	a[swappers] = bit(u.Kind == transport.Alltoallv && u.InPlace && partners > 0)
	a[crowded] = bit(partners > 2*bits.Len(uint(size)))
	for _, side := range [...][]Buffer{u.Send, u.Recv} {
		for _, b := range side {
			for i, width := range paddings {
				a[tooWide+i] |= bit(b.Len() > width || b.Len() != len(b.Host())) // or it is no plain host memory
			}
		}
	}
	return a
}

func (a *audit) balances() bool { return a[balanceLow] == 0 && a[balanceHigh] == 0 }

// padding returns the size of block that holds every part, if padding them pays.
func (a *audit) padding() (width int, pays bool) {
	for i, width := range paddings {
		if a[tooWide+i] == 0 {
			return width, a[crowded] > 0
		}
	}
	return 0, false
}

// A finding is a part on which its two ends disagree, or zero.
type finding struct {
	from           int
	sent, expected claim
}

// investigate follows an audit that does not balance, and gives every rank the
// error for the same part.
func (u *uneven) investigate() {
	size := u.group.Size()
	sent, heard := make([]claim, size), make([]claim, size)
	for rank := range sent {
		sent[rank] = u.sentTo(rank)
	}
	mine, all := make([]finding, 1), make([]finding, size)
	report := func() {
		for to, f := range all {
			if f.sent != f.expected {
				u.run.refusal = fmt.Errorf("%w: rank %d sends %v to rank %d, which expects %v", errs.ErrMismatch, f.from, f.sent, to, f.expected)
				return
			}
		}
	}
	u.nest(bytesOf(transport.Alltoall, heard[:1]), elem.Bytes(sent), elem.Bytes(heard), func() {
		for from, claim := range heard {
			if mine[0] = (finding{from, claim, u.expectedFrom(from)}); claim != mine[0].expected {
				break
			}
		}
		u.nest(bytesOf(transport.Allgather, mine), elem.Bytes(mine), elem.Bytes(all), report)
	})
}

// bytesOf returns the shape of a call whose blocks are like block.
func bytesOf[T claim | finding](kind transport.Kind, block []T) transport.Shape {
	return transport.Shape{Kind: kind, Type: elem.TypeUint8, Count: len(elem.Bytes(block))}
}
