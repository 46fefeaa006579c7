package programs

import (
	"fmt"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/ranktest"
)

// A place says where the elements of a buffer lie, however many they are.
type place struct {
	memory ranktest.Memory
	shift  int  // of the array from an aligned address, in units of the type's alignment
	guard  byte // fills all else. It varies, so that a copy of one guard to another shows.
	layout
	feed feed
	keep bool // the allocation is used again, so that peers find it mapped
}

// A feed is how a device buffer gets its contents.
type feed string

const (
	uploaded    feed = "uploaded"
	onStream0   feed = "queued on stream 0"
	onOwnStream feed = "queued on another stream"
	late        feed = "queued behind a slow kernel"
)

func (p place) onDevice() bool { return p.memory != ranktest.Heap && p.memory != ranktest.Alloc }

func (p place) queued() bool { return p.feed != "" && p.feed != uploaded }

func (p place) String() string {
	s := fmt.Sprintf("%s+%d", p.memory, p.shift)
	if p.form != plain {
		s += fmt.Sprint(p.layout)
	}
	if p.queued() {
		s += fmt.Sprintf("(%s)", p.feed)
	}
	return s
}

func (p place) features(note func(string)) {
	note(fmt.Sprint(p.form, " in ", p.memory))
	note(string(p.feed))
}

// A layout picks elements from a 3-D array of planes, rows and columns: the first
// run columns of the first rows rows of each plane, less the first skip of those.
type layout struct {
	form           form
	run, gap       int // columns that are picked, and the others
	rows, idleRows int
	skip           int
}

type form string

const (
	plain   form = "plain"
	strided form = "Strided"
	box     form = "Box"
	face    form = "Face"
)

func (l layout) dims(count int) [3]int {
	if l.form == plain {
		return [3]int{1, 1, count}
	}
	return [3]int{(l.skip+count)/(l.rows*l.run) + 1, l.rows + l.idleRows, l.run + l.gap}
}

// locate is the model of a layout. It returns where in the array element i lies,
// and at most how many lie together from there.
func (l layout) locate(i, count int) (at, together int) {
	if l.form == plain {
		return i, count - i
	}
	row, column := (l.skip+i)/l.run, (l.skip+i)%l.run
	row += row / l.rows * l.idleRows
	return row*(l.run+l.gap) + column, l.run - column
}

// pick asks the library for the same elements.
func (l layout) pick(array collective.Buffer, count int) collective.Buffer {
	switch dims := l.dims(count); l.form {
	case strided:
		array = array.Strided(dims[0], l.run, dims[2])
	case box:
		array = array.Box(dims, [3]int{}, [3]int{dims[0], l.rows, l.run})
	case face:
		array = array.Face(dims, 1+min(l.gap, 1), 0)
	}
	return array.Sub(l.skip, l.skip+count)
}

// A palette is what the buffers of a step are drawn from. It is often narrow, since
// some paths are taken only if all ranks' buffers are alike.
type palette struct {
	memories      []ranktest.Memory
	gaps, aligned bool
}

func (g *generator) palette(device bool) palette {
	p := palette{gaps: g.chance(3), aligned: g.chance(4)}
	switch {
	case !device:
		p.memories = oneOf(g.Rand, []ranktest.Memory{ranktest.Heap}, []ranktest.Memory{ranktest.Alloc}, []ranktest.Memory{ranktest.Heap, ranktest.Alloc})
	case g.chance(4):
		p.memories = []ranktest.Memory{ranktest.Device, ranktest.Device, oneOf(g.Rand, ranktest.Pool, ranktest.Pool, ranktest.Managed, ranktest.VMM)}
	default:
		p.memories = []ranktest.Memory{ranktest.Device}
	}
	return p
}

// place draws one for about count elements.
func (g *generator) place(from palette, count int) place {
	p := place{memory: oneOf(g.Rand, from.memories...), guard: byte(g.Uint32()), layout: layout{form: plain}, keep: !g.chance(4)}
	if !from.aligned {
		p.shift = g.IntN(18)
	}
	if p.memory == ranktest.Device || p.memory == ranktest.Pool {
		p.feed = oneOf(g.Rand, uploaded, uploaded, onStream0, onOwnStream)
		if g.traits.Dawdles && g.chance(10) {
			p.feed = late
		}
	}
	if from.gaps && count > 0 && !g.chance(3) {
		p.layout = g.layout(count)
	}
	return p
}

func (g *generator) layout(count int) layout {
	const mostRuns = 2048 // each is a copy, which the race detector makes slow
	unit := min(1<<g.IntN(5), count)
	l := layout{form: oneOf(g.Rand, strided, box, face), rows: 1, gap: unit * g.IntN(3), skip: unit * g.IntN(3)}
	l.run = unit * (1 + count/unit/mostRuns + oneOf(g.Rand, 0, g.IntN(5), g.IntN(1+count/unit/8)))
	switch {
	case l.form == box:
		l.rows, l.idleRows = 2+g.IntN(3), g.IntN(2)
	case l.form == face && l.gap > 0 && count <= mostRuns: // the first column
		l.run, l.gap, l.rows = 1, 1+g.IntN(3), 1+g.IntN(4)
	case l.form == face: // the first row
		l.gap, l.idleRows = 0, 1+g.IntN(2)
	}
	return l
}
