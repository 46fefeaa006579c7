// Package schedule holds the algorithms of the collectives as data: for one rank,
// a list of steps that send, receive, copy and fold. It does no I/O, so a test can
// check an algorithm for thousands of ranks.
package schedule

import "github.com/gorun-hpc/gorun/transport"

// MaxTemp is the most scratch memory that a schedule asks for, unless one element
// for each rank is more.
const MaxTemp = 16 << 20

// Problem is one rank's part in a collective. Its buffers are those of a
// transport.Call. The ranks agree on every field but Rank, InPlace, Sends and Recvs.
type Problem struct {
	Kind        transport.Kind // not Barrier, Dup or Split
	Rank, Ranks int
	Root        int
	Count       int // elements in a block
	Width       int // bytes in an element, which no fold may cut
	Order       Order
	// InPlace says that this rank's buffers overlap in the way that Kind allows.
	// Each rank chooses for itself, so it changes no message.
	InPlace bool

	// In a v form, Sends and Recvs hold the bytes of each part of the two buffers:
	// a part for each rank where the program passes a slice, and else one or none.
	Sends, Recvs []int
	// Swaps says that some rank of an Alltoallv is in place.
	Swaps bool
}

// Order says how freely a reduction may be rearranged. Each is stricter than the last.
type Order uint8

const (
	// Commutative allows any order and any grouping, if every rank gets the same.
	Commutative Order = iota
	// Associative allows any grouping of the ranks in their order.
	Associative
	// LeftToRight allows only ((0 ∘ 1) ∘ 2) ∘ ..., in one fold or in several.
	LeftToRight
	// AtOnce needs each result from a single fold of the ranks' own inputs.
	AtOnce
)

// Space names one of a rank's three memories.
type Space uint8

// The spaces. Send is never written, unless it is in place.
const (
	Send Space = iota
	Recv
	Temp
)

// Span is bytes [Lo, Hi) of a space, or in a v form, of one part of it. It is not empty.
type Span struct {
	Space  Space
	Part   int
	Lo, Hi int
}

// Len returns the number of bytes.
func (s Span) Len() int { return s.Hi - s.Lo }

// Message is a send or a receive. Those between two ranks match in the order in
// which they are listed, and have the same length. Peer is never the rank itself.
type Message struct {
	Peer int
	Span
}

// Fold sets Dst to Srcs combined from left to right, and so copies a single source.
// Dst is apart from each source, or the same: in place, a span of Recv may be the
// same memory as one of Send.
type Fold struct {
	Dst  Span
	Srcs []Span
}

// Step starts its messages together, waits for them all, and then does its folds
// in order. A send may last until its receive has started.
type Step struct {
	Sends, Recvs []Message
	Folds        []Fold
}

// Schedule is one segment of a rank's work. The segments of a Problem run one
// after another, so that neither Temp nor the steps grow with the size of the data.
type Schedule struct {
	Steps []Step
	Temp  int // bytes, whose content does not outlast the segment

	// The lists in Steps are slices of these, which the next Build overwrites.
	sends, recvs []Message
	folds        []Fold
	srcs         []Span
}

// Segments returns how many segments p has. All ranks get the same number, except
// that in a v form a rank may have its own.
func (p *Problem) Segments() int { return tuned.segments(p) }

// Build makes s segment k of p, which may have no steps. It reuses s's memory.
func (s *Schedule) Build(p *Problem, k int) { tuned.build(s, p, k) }
