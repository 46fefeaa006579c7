package gpu

import (
	"cmp"
	"fmt"

	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/cuda/ptx"
	"github.com/gorun-hpc/gorun/internal/errs"
)

// Kernel is a function of a Module that a device can run.
type Kernel struct {
	module    *Module
	name      string
	signature ptx.Signature
	function  cuda.Function
}

// Dim is the extent of a grid, in blocks, or of a block, in threads. A Y or Z
// that is left at 0 counts as 1.
type Dim struct{ X, Y, Z int }

func (d Dim) filled() cuda.Dim { return cuda.Dim{X: d.X, Y: cmp.Or(d.Y, 1), Z: cmp.Or(d.Z, 1)} }

// Launch queues the kernel on s, a stream of the device's primary context. It
// refuses arguments that differ from the kernel's parameters in number, in
// width, or in being integers or floats.
func (k *Kernel) Launch(s Stream, grid, block Dim, args ...Arg) error {
	if err := k.launch(cuda.Stream(s), grid.filled(), block.filled(), args); err != nil {
		return fmt.Errorf("gpu.Launch: %s: %w", k.name, err)
	}
	return nil
}

func (k *Kernel) launch(s cuda.Stream, grid, block cuda.Dim, args []Arg) error {
	if !cuda.ValidGrid(grid) {
		return errs.Invalidf("the grid %v is empty or exceeds {2147483647 65535 65535}", grid)
	}
	if !cuda.ValidBlock(block) {
		return errs.Invalidf("the block %v is empty, or exceeds 1024 threads or a Z of 64", block)
	}
	params, err := pack(k.signature, args)
	if err != nil {
		return err
	}
	m := k.module
	c, err := m.device.streamContext(s)
	if err != nil {
		return err
	}
	if c != m.device.context() {
		return errs.Invalidf("the stream %#x belongs to another context than the kernel", s)
	}
	m.mu.RLock()
	defer m.mu.RUnlock()
	if m.handle == 0 {
		return errs.Invalidf("its module is closed")
	}
	return m.device.driver().Launch(c, k.function, grid, block, s, params)
}
