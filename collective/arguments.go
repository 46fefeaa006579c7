package collective

import (
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/errs"
	"github.com/gorun-hpc/gorun/transport"
)

// arguments are those of a collective.
type arguments struct {
	kind       transport.Kind
	send, recv Buffer
	op         Op
	root       int
}

// check drops the buffers that this rank ignores, and returns the shape of the
// call, unless its arguments do not fit each other.
func (a *arguments) check(rank, size int) (shape transport.Shape, err error) {
	if uint(a.root) >= uint(size) {
		return shape, badRoot(a.root, size)
	}
	switch isRoot := rank == a.root; {
	case a.kind == transport.Exscan && rank == 0:
		a.recv = Buffer{}
	case !a.kind.Rooted():
	case a.kind == transport.Broadcast && isRoot, !isRoot && (a.kind == transport.Reduce || a.kind == transport.Gather):
		a.recv = Buffer{}
	case !isRoot:
		a.send = Buffer{}
	}
	if a.send.err != nil {
		return shape, a.send.err
	}
	if a.recv.err != nil {
		return shape, a.recv.err
	}

	// block is the buffer that is one block long on every rank, if there is one.
	block, other := &a.send, &a.recv
	if a.kind.Scatters() && !a.kind.Gathers() || a.kind == transport.Broadcast && rank != a.root {
		block, other = other, block
	}
	shape = transport.Shape{
		Kind: a.kind, Type: block.data.Type, Op: a.op.code, Device: block.data.OnDevice(),
		Strided: a.send.data.Strided() || a.recv.data.Strided(),
		Root:    int32(a.root), Count: block.data.Type.Count(block.data.Len()),
	}
	if a.kind.Reduces() {
		if err := a.op.check(shape.Type); err != nil {
			return shape, err
		}
	}
	if shape.Count == 0 {
		shape.Type = elem.None // Buffer{} is as good as any empty buffer
	}
	switch {
	case a.kind == transport.Barrier, a.kind == transport.Broadcast, a.kind.Rooted() && rank != a.root, a.kind == transport.Exscan && rank == 0:
	case a.kind == transport.Alltoall && shape.Count%size != 0:
		err = errs.Invalidf("send has %d elements, which do not make %d equal blocks", shape.Count, size)
	case a.kind == transport.Alltoall:
		shape.Count /= size
		err = a.checkPair(block, other, 1, 0)
	case a.kind.Scatters() || a.kind.Gathers():
		err = a.checkPair(block, other, size, rank)
	default:
		err = a.checkPair(block, other, 1, 0)
	}
	return shape, err
}

// checkPair checks that whole holds the given number of blocks like block, and
// overlaps it only if it is the one numbered own.
func (a *arguments) checkPair(block, whole *Buffer, blocks, own int) error {
	send, recv := &a.send.data, &a.recv.data
	if send.Len() > 0 && recv.Len() > 0 && send.Type != recv.Type {
		return errs.Invalidf("send holds %v and recv holds %v", send.Type, recv.Type)
	}
	size := block.data.Len()
	if whole.data.Len()/blocks != size || whole.data.Len()%blocks != 0 {
		return a.lengthError(block, blocks)
	}
	if size == 0 {
		return nil
	}
	if send.OnDevice() != recv.OnDevice() {
		return errs.Invalidf("one of send and recv is on the GPU and the other is not")
	}
	if block.data.Buffer != whole.data.Buffer && block.overlaps(whole) && !block.liesAt(whole, own*size) {
		return notInPlace(block, whole, own*size)
	}
	return nil
}

func (a *arguments) lengthError(block *Buffer, blocks int) error {
	switch {
	case a.kind.Scatters() == a.kind.Gathers():
		return errs.Invalidf("recv has %d elements, and send has %d", a.recv.Len(), a.send.Len())
	case a.kind.Scatters():
		return errs.Invalidf("send has %d elements, and not %d for each of %d ranks", a.send.Len(), block.Len(), blocks)
	default:
		return errs.Invalidf("recv has %d elements, and not %d for each of %d ranks", a.recv.Len(), block.Len(), blocks)
	}
}

func badRoot(root, size int) error {
	return errs.Invalidf("root %s is not in 0 to %d", spell(root), size-1)
}
