package collective

import "github.com/gorun-hpc/gorun/internal/layout"

// Strided returns blocks runs of blockLen elements of b. The first is at the start of
// b, and each other starts stride elements after the one before, so b has to hold
// (blocks-1)*stride+blockLen. A column of a row-major matrix is
//
//	b.Sub(column, b.Len()).Strided(rows, 1, columns)
//
// The result serves wherever a Buffer does, and stands for its elements in their
// order: other ranks need not have the same gaps, or any. Operations leave the gaps
// alone, so interleaved buffers may be in flight together. b itself must have none.
func (b Buffer) Strided(blocks, blockLen, stride int) Buffer {
	why := b.unselectable()
	switch n := b.Len(); {
	case b.err != nil:
		return b
	case why != "":
	case min(blocks, blockLen, stride) < 0:
		why = "none of them may be negative"
	case stride < blockLen:
		why = "the stride is less than the length of a block"
	case blocks == 0 || blockLen == 0:
		return b.Sub(0, 0)
	case blockLen > n || blocks-1 > (n-blockLen)/stride:
		why = "the last block reaches past the end"
	default:
		size := b.data.Type.Size()
		b.data.Buffer = b.data.Select(layout.New(blockLen*size, blocks, stride*size, 1, 0))
		return b
	}
	return invalidBuffer("Strided(%d, %d, %d) of %d elements: %s", blocks, blockLen, stride, b.Len(), why)
}

// Box takes b for a 3-D array in row-major order, in which element (i, j, k) is number
// (i*dims[1]+j)*dims[2]+k, and returns the elements from lo up to but not including hi
// on each axis, in that order. It is MPI's subarray. b must be exactly the array, ghost
// cells included. The rules of [Buffer.Strided] hold.
func (b Buffer) Box(dims, lo, hi [3]int) Buffer {
	box, why := b.box(dims, lo, hi)
	if why != "" {
		return invalidBuffer("Box(%v, %v, %v) of %d elements: %s", dims, lo, hi, b.Len(), why)
	}
	return box
}

// Face returns the [Buffer.Box] of all elements that have the given index on an axis,
// which is 0, 1 or 2.
func (b Buffer) Face(dims [3]int, axis, index int) Buffer {
	face, why := b, ""
	switch {
	case b.err != nil:
	case axis < 0 || axis >= len(dims):
		why = "the axis is not 0, 1 or 2"
	case index < 0 || index >= dims[axis]:
		why = "the index is outside the array"
	default:
		lo, hi := [3]int{}, dims
		lo[axis], hi[axis] = index, index+1
		face, why = b.box(dims, lo, hi)
	}
	if why != "" {
		return invalidBuffer("Face(%v, %d, %d) of %d elements: %s", dims, axis, index, b.Len(), why)
	}
	return face
}

// box returns a Box, or the reason why there is none.
func (b Buffer) box(dims, lo, hi [3]int) (_ Buffer, why string) {
	if why := b.unselectable(); b.err != nil || why != "" {
		return b, why
	}
	var count [3]int
	for axis := range dims {
		switch {
		case dims[axis] < 0:
			return b, "a dimension is negative"
		case lo[axis] < 0 || hi[axis] > dims[axis]:
			return b, "the box reaches outside the array"
		case hi[axis] < lo[axis]:
			return b, "the box ends before it starts"
		}
		count[axis] = hi[axis] - lo[axis]
	}
	if min(dims[0], dims[1], dims[2]) > 0 && dims[0] > b.Len()/dims[2]/dims[1] {
		return b, "the array reaches past the end"
	}
	if dims[0]*dims[1]*dims[2] < b.Len() {
		return b, "the array is shorter than the buffer"
	}
	if min(count[0], count[1], count[2]) == 0 {
		return b.Sub(0, 0), ""
	}
	size := b.data.Type.Size()
	b = b.Sub((lo[0]*dims[1]+lo[1])*dims[2]+lo[2], b.Len())
	b.data.Buffer = b.data.Select(layout.New(count[2]*size, count[1], dims[2]*size, count[0], dims[1]*dims[2]*size))
	return b, ""
}

// unselectable returns the reason, if any, why b cannot be given gaps.
func (b *Buffer) unselectable() string {
	switch {
	case b.data.Strided():
		return "the buffer has gaps already"
	case b.data.Len() > layout.MaxSpan:
		return "the buffer is larger than any memory"
	default:
		return ""
	}
}
