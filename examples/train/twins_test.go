package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/cuda/cudasim"
	"github.com/gorun-hpc/gorun/internal/elem"
)

// A twin is a launch of one of kernels.cu on the simulated driver.
type twin struct {
	*cudasim.Launch
	err error
}

// ints returns the int parameters, which follow so many of 8 bytes.
func (t *twin) ints(words int) []int {
	var ints []int
	for rest := t.Params[8*words:]; len(rest) >= 4; rest = rest[4:] {
		ints = append(ints, int(binary.LittleEndian.Uint32(rest)))
	}
	return ints
}

func (t *twin) word(i int) uint64 { return binary.LittleEndian.Uint64(t.Params[8*i:]) }

func (t *twin) matrix(i, rows, cols int) matrix {
	bytes, err := t.Memory(cuda.Ptr(t.word(i)), rows*cols*float64Bytes)
	if threads := t.Grid.X * t.Block.X; i == 0 && threads < rows*cols {
		err = fmt.Errorf("%d threads for %d elements", threads, rows*cols)
	}
	if t.err = errors.Join(t.err, err); err != nil {
		return cpu{}.matrix(rows, cols)
	}
	return matrix{rows: rows, cols: cols, host: elem.View[float64](bytes)}
}

func defineKernels(m *cudasim.Machine) {
	for name, run := range map[string]func(*twin){
		"forward": func(t *twin) {
			n := t.ints(3)
			samples, in, out := n[0], n[1], n[2]
			cpu{}.forward(t.matrix(0, samples, out), t.matrix(1, samples, in), t.matrix(2, in+1, out), n[3] != 0)
		},
		"gradient": func(t *twin) {
			n := t.ints(3)
			samples, in, out := n[0], n[1], n[2]
			cpu{}.gradient(t.matrix(0, in+1, out), t.matrix(1, samples, in), t.matrix(2, samples, out))
		},
		"backward": func(t *twin) {
			n := t.ints(4)
			samples, in, out := n[0], n[1], n[2]
			cpu{}.backward(t.matrix(0, samples, in), t.matrix(1, samples, out), t.matrix(2, in+1, out), t.matrix(3, samples, in))
		},
		"combine": func(t *twin) {
			count, a, b := t.ints(5)[0], math.Float64frombits(t.word(1)), math.Float64frombits(t.word(3))
			cpu{}.combine(t.matrix(0, count, 1), a, t.matrix(2, count, 1), b, t.matrix(4, count, 1))
		},
	} {
		m.Define(name, func(l *cudasim.Launch) error {
			t := twin{Launch: l}
			run(&t)
			return t.err
		})
	}
}
