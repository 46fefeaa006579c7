// Package simkernels gives a simulated machine twins of gorun's own kernels.
// Like those, it knows only the bytes that a launch passes.
package simkernels

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/cuda/cudasim"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/reduce"
)

const packBytes = 16

// job is Job in reduce.cu.
type job struct {
	Count, Head, Packs uint64
	DstCount, SrcCount uint32
	Dsts, Srcs         [64]uint64
}

// Define gives m a twin for every kernel.
func Define(m *cudasim.Machine) {
	m.Define("repack", repack)
	for _, op := range elem.Ops() {
		for _, t := range elem.Types() {
			name := t
			if t.IsLoc() {
				name = t.LocValue()
			}
			if op.Fits(t) {
				m.Define(fmt.Sprintf("%v_%v", op, name), func(l *cudasim.Launch) error { return run(l, t, op) })
			}
		}
	}
}

func run(l *cudasim.Launch, t elem.Type, op elem.Op) error {
	var j job
	if _, err := binary.Decode(l.Params, binary.LittleEndian, &j); err != nil {
		return err
	}
	size := uint64(t.Size())
	if j.Head*size+j.Packs*packBytes > j.Count*size {
		return fmt.Errorf("%w: a head of %d and %d packs exceed %d elements", cuda.ErrIllegalAddress, j.Head, j.Packs, j.Count)
	}
	if t.IsLoc() && j.Packs > 0 {
		return fmt.Errorf("the kernels for %v would skip %d packs", t, j.Packs)
	}
	var buffers [][]byte
	for _, p := range slices.Concat(j.Dsts[:j.DstCount], j.Srcs[:j.SrcCount]) {
		if j.Packs > 0 && (p+j.Head*size)%packBytes != 0 {
			return fmt.Errorf("%w: the packs of %#x start at element %d", cuda.ErrMisalignedAddress, p, j.Head)
		}
		memory, err := l.Memory(cuda.Ptr(p), int(j.Count*size))
		if err != nil {
			return err
		}
		buffers = append(buffers, memory)
	}
	dsts, srcs := buffers[:j.DstCount], buffers[j.DstCount:]
	reduce.Fold(dsts[0], srcs, t, op)
	for _, dst := range dsts[1:] {
		copy(dst, dsts[0])
	}
	return nil
}
