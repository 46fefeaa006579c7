package cudatest

import (
	"errors"
	"time"

	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/cuda/cudasim"
)

// dawdlePTX holds a kernel that takes 50 ms.
const dawdlePTX = `
.version 6.3
.target sm_75
.address_size 64

.visible .entry dawdle()
{
	.reg .u64 %end, %now;
	.reg .pred %early;
	mov.u64 %end, %globaltimer;
	add.u64 %end, %end, 50000000;
again:
	mov.u64 %now, %globaltimer;
	setp.lt.u64 %early, %now, %end;
	@%early bra again;
	ret;
}
`

// DefineDawdle gives m the twin of a Dawdler's kernel. It has to take a while
// too, since asking whether a stream is idle starts its work.
func DefineDawdle(m *cudasim.Machine) {
	m.Define("dawdle", func(*cudasim.Launch) error { time.Sleep(5 * time.Millisecond); return nil })
}

// A Dawdler holds up streams of one context, so that a missing wait shows.
type Dawdler struct {
	driver  cuda.Driver
	context cuda.Context
	module  cuda.Module
	kernel  cuda.Function
}

// NewDawdler loads a Dawdler's kernel into c.
func NewDawdler(d cuda.Driver, c cuda.Context) (*Dawdler, error) {
	module, err := d.LoadModule(c, dawdlePTX)
	if err != nil {
		return nil, err
	}
	kernel, err := d.Function(c, module, "dawdle")
	if err != nil {
		return nil, errors.Join(err, d.UnloadModule(c, module))
	}
	return &Dawdler{d, c, module, kernel}, nil
}

// Dawdle queues 50 ms of work on s.
func (d *Dawdler) Dawdle(s cuda.Stream) error {
	one := cuda.Dim{X: 1, Y: 1, Z: 1}
	return d.driver.Launch(d.context, d.kernel, one, one, s, nil)
}

// Close unloads the kernel, whose launches must have finished.
func (d *Dawdler) Close() error { return d.driver.UnloadModule(d.context, d.module) }
