package engine

import (
	"fmt"
	"runtime/debug"
	"slices"

	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/reduce"
)

// Combine is the function of a custom Op. It sets acc to acc ∘ in.
type Combine func(acc, in []byte)

// A reduction is what the folds of a schedule do.
type reduction struct {
	elem    elem.Type
	op      elem.Op
	combine Combine
}

// fold is reduce.Fold for any Op.
func (r *reduction) fold(dst []byte, srcs [][]byte) error {
	switch {
	case len(srcs) == 1:
		copy(dst, srcs[0])
	case r.op.IsCustom():
		return r.combine.fold(dst, srcs)
	default:
		reduce.Fold(dst, srcs, r.elem, r.op)
	}
	return nil
}

// accumulate sets acc to acc ∘ in.
func (r *reduction) accumulate(acc, in []byte) {
	if r.op.IsCustom() {
		r.combine(acc, in)
	} else {
		reduce.Fold(acc, [][]byte{acc, in}, r.elem, r.op)
	}
}

func (combine Combine) fold(dst []byte, srcs [][]byte) (err error) {
	// Whichever goroutine makes progress gets here, and may have nothing to do with the call.
	returned := false
	defer func() {
		if reason := recover(); reason != nil {
			err = fmt.Errorf("the function given to NewOp panicked: %v\n\n%s", reason, debug.Stack())
		} else if !returned {
			// Nothing else stops a Goexit, which would leave the engine locked.
			panic("gorun: the function given to NewOp ended its goroutine, as t.Fatal does")
		}
	}()
	acc := dst
	if slices.ContainsFunc(srcs[1:], func(src []byte) bool { return &src[0] == &dst[0] }) {
		temp := getTemp(len(dst))
		defer temps.Put(temp)
		acc = (*temp)[:len(dst)]
	}
	copy(acc, srcs[0])
	for _, src := range srcs[1:] {
		combine(acc, src)
	}
	copy(dst, acc)
	returned = true
	return nil
}
