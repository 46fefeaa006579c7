package simkernels

import (
	"encoding/binary"
	"fmt"

	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/cuda/cudasim"
)

// side is Side in repack.cu.
type side struct{ First, Skip, Run, Rows, RowStride, PlaneStride, Lead uint64 }

// locate returns how far a unit is from the first, and how many follow it without a gap.
func (s *side) locate(unit, units, width uint64) (offset, together uint64) {
	if s.Run == 0 {
		return unit * width, units - unit
	}
	row, within := (unit+s.Skip)/s.Run, (unit+s.Skip)%s.Run
	return row/s.Rows*s.PlaneStride + row%s.Rows*s.RowStride + within*width - s.Lead, min(s.Run-within, units-unit)
}

// repack touches no gap, so that the race detector lets interleaved copies pass.
func repack(l *cudasim.Launch) error {
	var job struct {
		Dst, Src     side
		Units, Width uint64
	}
	if _, err := binary.Decode(l.Params, binary.LittleEndian, &job); err != nil {
		return err
	}
	units, width := job.Units, job.Width
	var spans [2][]byte
	for i, s := range []side{job.Dst, job.Src} {
		last, _ := s.locate(units-1, units, width)
		var err error
		if spans[i], err = l.Memory(cuda.Ptr(s.First), int(last+width)); err != nil {
			return err
		}
	}
	for unit := uint64(0); unit < units; {
		to, room := job.Dst.locate(unit, units, width)
		from, left := job.Src.locate(unit, units, width)
		if dst, src := job.Dst.First+to, job.Src.First+from; (dst|src)%width != 0 {
			return fmt.Errorf("%w: %d bytes from %#x to %#x", cuda.ErrMisalignedAddress, width, src, dst)
		}
		n := min(room, left)
		copy(spans[0][to:][:n*width], spans[1][from:][:n*width])
		unit += n
	}
	return nil
}
