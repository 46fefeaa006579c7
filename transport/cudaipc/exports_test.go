package cudaipc

import (
	"bytes"
	"slices"
	"testing"

	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/cuda/cudasim"
)

// An exporter is a table of exports with no timer, whose one importer is rank 1.
type exporter struct {
	cuda.Driver
	exports
	t       *testing.T
	context cuda.Context
	lookups int
	posted  [][]byte
}

func newExporter(t *testing.T) *exporter {
	device, err := cuda.Open(cudasim.NewMachine(cudasim.Options{DeviceBytes: 1 << 40}).NewProcess(), 0)
	if err != nil {
		t.Fatal(err)
	}
	e := &exporter{Driver: device.Driver(), t: t, context: device.Context()}
	e.init(func(_ int, msg []byte) { e.posted = append(e.posted, msg) })
	return e
}

func (e *exporter) Lookup(p cuda.Ptr) (cuda.Allocation, bool, error) {
	e.lookups++
	return e.Driver.Lookup(p)
}

func (e *exporter) export(lent bool) cuda.Allocation {
	p, err := e.Alloc(e.context, 32<<20)
	if err != nil {
		e.t.Fatal(err)
	}
	a, _, _ := e.Driver.Lookup(p)
	if handle := e.handle(e, a); lent {
		e.lend(&address{id: a.ID, handle: handle}, 1)
	}
	return a
}

func (e *exporter) free(a cuda.Allocation) {
	if err := e.Free(e.context, a.Base); err != nil {
		e.t.Fatal(err)
	}
}

func TestANewExportRecallsTheLastOneIfItIsDead(t *testing.T) {
	const live, steps = 2000, 100
	e := newExporter(t)
	for range live {
		e.export(true)
	}
	last := e.export(true)
	for step := range steps {
		e.free(last)
		next := e.export(true)
		if want := [][]byte{notice(pleaseClose, last.ID)}; !slices.EqualFunc(e.posted, want, bytes.Equal) {
			t.Fatalf("step %d posted %v, want %v", step, e.posted, want)
		}
		e.closedBy(1, last.ID)
		last, e.posted = next, nil
	}
	if len(e.byID) != live+1 {
		t.Errorf("%d exports are on record, and %d are alive", len(e.byID), live+1)
	}
	if most := (live + 1 + steps) * 2 * checksPerExport; e.lookups > most {
		t.Errorf("%d lookups, want at most %d", e.lookups, most)
	}
}

func TestDeadExportsDoNotPileUp(t *testing.T) {
	const live = 200 // so that each has left the latest before it dies
	e := newExporter(t)
	var queue []cuda.Allocation
	for range 10 * live {
		if queue = append(queue, e.export(false)); len(queue) > live {
			e.free(queue[0])
			queue = queue[1:]
		}
		if len(e.byID) > 2*live {
			t.Fatalf("%d exports are on record, and %d are alive", len(e.byID), live)
		}
	}
}
