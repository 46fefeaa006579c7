package transporttest

import (
	"bytes"
	"errors"

	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/ranktest"
	"github.com/gorun-hpc/gorun/transport"
)

// testMover pushes and pulls from the middle of one allocation to the middle of another.
func testMover(r *rig) {
	moved := map[bool]int{}
	for _, size := range []int{1, 4097, 100_003, 3<<20 + 1} {
		for _, pair := range [][2]int{{0, 1}, {2, 0}, {1, 1}} {
			for _, push := range []bool{false, true} {
				if r.move(r.ends[pair[0]], r.ends[pair[1]], size, push) {
					moved[push]++
				}
			}
		}
	}
	if moved[false] == 0 || moved[true] == 0 {
		r.Errorf("the Mover took %d pulls and %d pushes", moved[false], moved[true])
	}
}

// move reports false if the Mover declined.
func (r *rig) move(from, to *end, size int, push bool) bool {
	const fromOffset, toOffset = 3, 70
	content, want := ranktest.Pattern(elem.TypeUint8, size+100, size), ranktest.Pattern(elem.TypeUint8, size+100, -1)
	src, readSrc := from.buffer(content)
	dst, readDst := to.buffer(want)
	copy(want[toOffset:], content[fromOffset:][:size])

	actor, local, owner, remote := to, dst.Sub(toOffset, toOffset+size), from, src.Sub(fromOffset, fromOffset+size)
	if push {
		actor, local, owner, remote = owner, remote, actor, local
	}
	var task transport.Task
	var err error
	r.until("the move is done", func() bool {
		if task == nil {
			const prefix = "kept"
			d, ok := owner.transport.(transport.Mover).Describe(transport.Descriptor(prefix), actor.Rank(), remote)
			if !ok {
				err = transport.ErrDeclined
				return true
			}
			if d, ok = bytes.CutPrefix(d, []byte(prefix)); !ok || len(d) > transport.MinPayload {
				r.Fatalf("Describe did not append at most %d bytes", transport.MinPayload)
			}
			task = actor.transport.(transport.Mover).Move(transport.Move{Peer: owner.Rank(), Local: local, Remote: d, Push: push})
		}
		var state transport.State
		if state, err = task.Poll(); err != nil && state != transport.Done {
			r.Fatalf("the error %q came without Done", err)
		}
		return state == transport.Done
	})
	if !bytes.Equal(readSrc(), content) {
		r.Errorf("moving %d bytes changed their source", size)
	}
	if errors.Is(err, transport.ErrDeclined) {
		return false
	}
	r.must(err)
	if !bytes.Equal(readDst(), want) {
		r.Errorf("wrong bytes after moving %d from rank %d to rank %d, with Push %t", size, from.Rank(), to.Rank(), push)
	}
	return true
}
