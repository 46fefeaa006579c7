package collective

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/engine"
	"github.com/gorun-hpc/gorun/internal/errs"
	"github.com/gorun-hpc/gorun/transport"
)

// Parts cuts the start of b into consecutive buffers with the given numbers of
// elements, as the v forms take them.
func (b Buffer) Parts(counts ...int) []Buffer {
	parts, at := make([]Buffer, len(counts)), 0
	for i, count := range counts {
		if b.err == nil && (count < 0 || count > b.Len()-at) {
			b = invalidBuffer("Parts: count %d is %d, where %d of %d elements are left", i, count, b.Len()-at, b.Len())
			return slices.Repeat([]Buffer{b}, len(counts))
		}
		parts[i] = b.Sub(at, at+count)
		at += count
	}
	return parts
}

// parts are the arguments of a v form. A side that the program passes as one Buffer has one part.
type parts struct {
	kind       transport.Kind
	send, recv []Buffer
	root       int
}

// A part is one of the buffers in parts.
type part struct {
	*Buffer
	received bool
	rank     int // its index, or -1 on a side that is no slice
}

func (p part) String() string {
	side := "send"
	if p.received {
		side = "recv"
	}
	if p.rank < 0 {
		return side
	}
	return fmt.Sprintf("%s[%d]", side, p.rank)
}

// check drops the parts that this rank ignores, and returns the rest, unless they do not fit each other.
func (p *parts) check(rank, size int) (*engine.Parts, error) {
	if uint(p.root) >= uint(size) {
		return nil, badRoot(p.root, size)
	}
	switch aside := p.kind.Rooted() && rank != p.root; {
	case aside && p.kind == transport.Scatterv:
		p.send = nil
	case aside:
		p.recv = nil
	case p.kind.Scatters() && len(p.send) != size:
		return nil, errs.Invalidf("send has %d parts, and not one for each of %d ranks", len(p.send), size)
	case p.kind.Gathers() && len(p.recv) != size:
		return nil, errs.Invalidf("recv has %d parts, and not one for each of %d ranks", len(p.recv), size)
	}
	filled, err := p.alike()
	if err != nil {
		return nil, err
	}
	checked := &engine.Parts{Kind: p.kind, Root: p.root, Send: dataOf(p.send), Recv: dataOf(p.recv)}
	if p.send != nil && p.recv != nil {
		send, recv := p.at(false, rank), p.at(true, rank)
		if send.Len() != recv.Len() {
			return nil, errs.Invalidf("this rank passes %v to itself as %v, but they have %d and %d elements", send, recv, send.Len(), recv.Len())
		}
		if p.kind == transport.Alltoallv {
			checked.InPlace = slices.EqualFunc(p.send, p.recv, func(a, b Buffer) bool { return a.is(&b) })
		} else {
			checked.InPlace = send.is(recv.Buffer)
		}
	}
	if checked.InPlace {
		// Each buffer that is on both sides stays in as the one that is written.
		filled = slices.DeleteFunc(filled, func(q part) bool { return !q.received && (p.kind != transport.Scatterv || q.rank == rank) })
	}
	return checked, checkApart(filled)
}

func (p *parts) at(received bool, i int) part {
	side, sliced := p.send, p.kind.Scatters()
	if received {
		side, sliced = p.recv, p.kind.Gathers()
	}
	if !sliced {
		return part{&side[0], received, -1}
	}
	return part{&side[i], received, i}
}

// alike returns the parts that are not empty, if they hold one type in one kind of memory.
func (p *parts) alike() ([]part, error) {
	filled := make([]part, 0, len(p.send)+len(p.recv))
	for i := range cap(filled) {
		var q part
		if i < len(p.send) {
			q = p.at(false, i)
		} else {
			q = p.at(true, i-len(p.send))
		}
		if q.err != nil {
			return nil, fmt.Errorf("%v: %w", q, q.err)
		}
		if q.Len() == 0 {
			continue
		}
		filled = append(filled, q)
		switch first := filled[0]; {
		case q.data.Type != first.data.Type:
			return nil, errs.Invalidf("%v holds %v and %v holds %v", first, first.data.Type, q, q.data.Type)
		case q.data.OnDevice() != first.data.OnDevice():
			return nil, errs.Invalidf("one of %v and %v is on the GPU and the other is not", first, q)
		}
	}
	return filled, nil
}

// checkApart returns an error if a part that is received overlaps another. It
// sweeps up through memory, and so compares only those whose spans meet.
func checkApart(parts []part) error {
	start := func(p part) elem.Address { lo, _ := p.span(); return lo }
	slices.SortStableFunc(parts, func(a, b part) int { return cmp.Compare(start(a), start(b)) })
	var sent, received []part
	for _, p := range parts {
		meet := func(open *[]part) error {
			*open = slices.DeleteFunc(*open, func(q part) bool { _, hi := q.span(); return hi <= start(p) })
			if i := slices.IndexFunc(*open, func(q part) bool { return q.overlaps(p.Buffer) }); i >= 0 {
				return errs.Invalidf("%v and %v overlap, but are not in place", (*open)[i], p)
			}
			return nil
		}
		if err := meet(&received); err != nil {
			return err
		}
		if !p.received {
			sent = append(sent, p)
		} else if err := meet(&sent); err != nil {
			return err
		} else {
			received = append(received, p)
		}
	}
	return nil
}

// is reports whether b and other are the same elements.
func (b *Buffer) is(other *Buffer) bool {
	return b.data.Len() == other.data.Len() && (b.data.Len() == 0 || b.liesAt(other, 0))
}

func dataOf(buffers []Buffer) []engine.Buffer {
	data := make([]engine.Buffer, len(buffers))
	for i := range buffers {
		data[i] = buffers[i].data
	}
	return data
}
