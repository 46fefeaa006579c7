package ranktest

import (
	"bytes"
	"math/rand/v2"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/elem"
)

// Gaps says how to spread out any number of elements. The zero Gaps is none.
type Gaps struct {
	Run, Gap int // elements in a run, and after it
	Rows     int // runs in a plane, which a spare row follows; 0 for no planes
	Skip     int // elements of the first runs that are left out
}

// RandomGaps returns gaps that take at most 6 times the room of a long buffer, and
// often suit wide accesses.
func RandomGaps(random *rand.Rand) Gaps {
	unit := 1 << random.IntN(4)
	return Gaps{Run: unit * (1 + random.IntN(5)), Gap: unit * (1 + random.IntN(2)), Rows: random.IntN(5), Skip: unit * random.IntN(7)}
}

// NewStridedRegion is NewRegion with guard bytes between the elements too.
func NewStridedRegion(c *collective.Comm, memory Memory, t elem.Type, content []byte, aligned bool, g Gaps) (*Region, error) {
	if g == (Gaps{}) || len(content) == 0 {
		return NewRegion(c, memory, t, content, aligned)
	}
	r, err := NewRegion(c, memory, t, g.spread(content, t.Size()), aligned)
	if err != nil {
		return nil, err
	}
	count := t.Count(len(content))
	if dims := g.dims(count); g.Rows == 0 {
		r.Buffer = r.Strided(dims[0], g.Run, dims[2])
	} else {
		r.Buffer = r.Box(dims, [3]int{}, [3]int{dims[0], g.Rows, g.Run})
	}
	r.Buffer, r.gaps, r.elemSize = r.Sub(g.Skip, g.Skip+count), g, t.Size()
	return r, nil
}

// dims returns those of the smallest array that has room for count elements.
func (g Gaps) dims(count int) [3]int {
	plane := g.Run * max(g.Rows, 1)
	return [3]int{(g.Skip + count + plane - 1) / plane, g.Rows + 1, g.Run + g.Gap}
}

// spread returns that array. It shares no arithmetic with the library.
func (g Gaps) spread(content []byte, size int) []byte {
	if g == (Gaps{}) {
		return content
	}
	dims := g.dims(len(content) / size)
	array := bytes.Repeat([]byte{guardByte}, dims[0]*dims[1]*dims[2]*size)
	skip := g.Skip
	for i := range dims[0] {
		for j := range max(g.Rows, 1) {
			start, left := (i*dims[1]+j)*dims[2], min(skip, g.Run)
			content = content[copy(array[(start+left)*size:(start+g.Run)*size], content):]
			skip -= left
		}
	}
	return array
}
