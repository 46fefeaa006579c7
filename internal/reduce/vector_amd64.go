//go:build !purego

package reduce

import (
	"math/bits"

	"golang.org/x/sys/cpu"

	"github.com/gorun-hpc/gorun/internal/elem"
)

const (
	avx2Bytes   = 32
	avx512Bytes = 64

	// The runtime cannot preempt assembly, so one call reads at most this much
	// from all sources together, or a vector from each.
	maxRead = 512 << 10

	// AVX-512 pays only while the data is in cache. On a Xeon, sums were up to
	// 1.8 times as fast as with AVX2 within this size, level at 2 MiB, and
	// about 5% slower at 32 MiB. Within maxRead, one call does it all.
	avx512MaxRead = maxRead
)

// widest is the best instruction set of this CPU.
var widest = detect()

func detect() isa {
	x := &cpu.X86
	switch {
	case !x.HasAVX2 || !x.HasF16C:
		return plain
	// No kernel uses VBMI2. It marks Ice Lake, Zen 4 and later; on earlier CPUs
	// 512-bit instructions lower the clock for the code around them too.
	case x.HasAVX512F && x.HasAVX512BW && x.HasAVX512DQ && x.HasAVX512VBMI2:
		return avx512
	default:
		return avx2
	}
}

// foldVectors folds two or more sources into as much of the start of dst as its
// kernels can, and returns how many bytes that is.
func (s isa) foldVectors(dst []byte, srcs [][]byte, t elem.Type, op elem.Op) (done int) {
	if s == plain {
		return 0
	}
	if s == avx512 && len(dst) >= avx512Bytes && len(dst)*len(srcs) <= avx512MaxRead {
		if end := len(dst) &^ (avx512Bytes - 1); foldAVX512(dst, srcs, 0, end, t, op) {
			done = end
		}
	}
	chunk := max(maxRead>>bits.Len(uint(len(srcs)-1)), avx2Bytes)
	for end := len(dst) &^ (avx2Bytes - 1); done < end; {
		next := min(done+chunk, end)
		if !foldAVX2(dst, srcs, done, next, t, op) {
			break
		}
		done = next
	}
	return done
}
