package reduce

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"time"
)

// forEachShape runs bench on every reduction of few and many sources, at sizes
// from one element to beyond the caches. Choose among them by name:
//
//	go test -run - -bench 'Fold/^float64/Sum/srcs=2'
func forEachShape(b *testing.B, bench func(b *testing.B, r reduction, dst []byte, srcs [][]byte)) {
	const maxSources, maxBytes = 8, 16 << 20
	buffers := make([][]byte, 1+maxSources)
	for i := range buffers {
		// In every float type, products of this pattern stay clear of denormals.
		buffers[i] = bytes.Repeat([]byte{0x3c}, maxBytes)
	}
	for _, r := range reductions() {
		for _, n := range []int{2, maxSources} {
			for _, size := range []int{r.t.Size(), 4 << 10, 64 << 10, 1 << 20, maxBytes} {
				b.Run(fmt.Sprintf("%v/srcs=%d/bytes=%d", r, n, size), func(b *testing.B) {
					bench(b, r, buffers[0][:size], buffers[1:1+n])
				})
			}
		}
	}
}

// BenchmarkFold counts the bytes read.
func BenchmarkFold(b *testing.B) {
	forEachShape(b, func(b *testing.B, r reduction, dst []byte, srcs [][]byte) {
		for _, s := range supported() {
			b.Run(s.String(), func(b *testing.B) {
				b.SetBytes(int64(len(srcs) * len(dst)))
				for b.Loop() {
					s.fold(dst, srcs, r.t, r.op)
				}
			})
		}
	})
}

// BenchmarkSpeedup compares the widest instruction set with the one before it.
// They take turns, so that both meet the same caches and the same noise.
func BenchmarkSpeedup(b *testing.B) {
	sets := supported()
	if len(sets) < 2 {
		b.Skip("nothing to compare")
	}
	narrower, wider := sets[len(sets)-2], sets[len(sets)-1]
	forEachShape(b, func(b *testing.B, r reduction, dst []byte, srcs [][]byte) {
		read := len(srcs) * len(dst)
		calls := min(max(32<<20/read, 1), 4096)
		rate := func(s isa) float64 {
			start := time.Now()
			for range calls {
				s.fold(dst, srcs, r.t, r.op)
			}
			return float64(calls*read) / float64(time.Since(start).Nanoseconds())
		}
		var before, after, ratios []float64
		for b.Loop() {
			x, y := rate(narrower), rate(wider)
			before, after, ratios = append(before, x), append(after, y), append(ratios, y/x)
		}
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(median(before), narrower.String()+"-GB/s")
		b.ReportMetric(median(after), wider.String()+"-GB/s")
		b.ReportMetric(median(ratios), "speedup")
	})
}

func median(s []float64) float64 {
	slices.Sort(s)
	return s[len(s)/2]
}
