package transporttest

import (
	"bytes"
	"io"

	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/ranktest"
	"github.com/gorun-hpc/gorun/transport"
)

func testStager(r *rig) {
	e := r.ends[0]
	stager := e.transport.(transport.Stager)
	for _, size := range []int{1, transport.MaxPayload, 512<<10 + 1, 3<<20 - 1} {
		for _, step := range []int{transport.MaxPayload, 4999} {
			r.stage(e, stager, size, step)
		}
	}

	b, _ := e.buffer(make([]byte, 64))
	source := func() (io.Closer, error) { return stager.Source(b) }
	sink := func() (io.Closer, error) { return stager.Sink(b) }
	r.exhaust("Sources", source, sink)
	r.exhaust("Sinks", sink, source)
}

// stage copies size bytes through a Source and a Sink, at most step at a time.
func (r *rig) stage(e *end, stager transport.Stager, size, step int) {
	content, want := ranktest.Pattern(elem.TypeUint8, size+9, size), ranktest.Pattern(elem.TypeUint8, size+9, -1)
	src, _ := e.buffer(content)
	dst, readDst := e.buffer(want)
	copy(want[2:], content[5:][:size])
	source, err := stager.Source(src.Sub(5, 5+size))
	r.must(err)
	sink, err := stager.Sink(dst.Sub(2, 2+size))
	r.must(err)

	put := 0
	r.until("the sink is filled", func() bool {
		if put < size {
			next, err := source.Peek()
			r.must(err)
			if next = next[:min(len(next), step)]; len(next) > 0 {
				taken, err := sink.Put(next)
				if r.must(err); taken {
					source.Discard(len(next))
					put += len(next)
				}
			}
		}
		filled, err := sink.Filled()
		r.must(err)
		return filled
	})
	if put != size || !bytes.Equal(readDst(), want) {
		r.Errorf("wrong bytes after staging %d of %d, %d at a time", put, size, step)
	}
	r.must(source.Close())
	r.must(sink.Close())
}

// exhaust opens all that it can of one kind, and checks that the other still opens.
func (r *rig) exhaust(kind string, open, openOther func() (io.Closer, error)) {
	const plenty = 1000
	var held []io.Closer
	for {
		c, err := open()
		if r.must(err); c == nil {
			break
		}
		if held = append(held, c); len(held) == plenty {
			r.Fatalf("%d %s opened: staging memory has no cap", plenty, kind)
		}
	}
	other, err := openOther()
	if r.must(err); other == nil {
		r.Fatalf("%d open %s leave no memory for the other direction", len(held), kind)
	}
	for _, c := range append(held, other) {
		r.must(c.Close())
	}
}
