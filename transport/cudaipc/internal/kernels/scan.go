package kernels

import (
	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/errs"
)

// Scan is like Reduce, but stores in each dsts[i] the fold of srcs[:i+1]. There are as
// many of one as of the other, and dsts[i] may equal only srcs[i] or srcs[i+1].
//
// It queues a Reduce for each, since a kernel that could also scan made plain
// reductions slower, and more kernels would lengthen every program's first run.
func (s *Set) Scan(stream cuda.Stream, t elem.Type, op elem.Op, dsts, srcs []cuda.Ptr, count int) (err error) {
	if len(dsts) != len(srcs) {
		return errs.Invalidf("%d sources and %d destinations: a scan takes one for each", len(srcs), len(dsts))
	}
	// A result can build on the one before, unless that was divided or narrowed, or
	// has taken the place of the next source.
	builds := op != elem.Avg && !t.IsHalf()
	for i := 1; i < len(srcs); i++ {
		builds = builds && dsts[i-1] != srcs[i]
	}
	if !builds {
		for i := len(dsts) - 1; i >= 0 && err == nil; i-- {
			err = s.Reduce(stream, t, op, dsts[i:i+1], srcs[:i+1], count)
		}
		return err
	}
	for i := 0; i < len(dsts) && err == nil; i++ {
		terms := srcs[:1]
		if i > 0 {
			terms = []cuda.Ptr{dsts[i-1], srcs[i]}
		}
		err = s.Reduce(stream, t, op, dsts[i:i+1], terms, count)
	}
	return err
}
