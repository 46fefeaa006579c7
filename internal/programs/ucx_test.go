package programs

import (
	"fmt"
	"testing"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/cuda/cudatest"
	"github.com/gorun-hpc/gorun/internal/ucx/ucxtest"
)

func TestClusterProgramsOverUCX(t *testing.T) {
	ucxtest.Require(t)
	var (
		options = []collective.Option{collective.WithNetwork(collective.UCX), collective.WithPretendMachines(3), collective.WithNCCLComms(0)}
		host    = Traits{MaxRanks: 8, Steps: 130, Rounding: AnyOrder}
		sweep   = Traits{MaxRanks: 3, Sweep: 20, Rounding: AnyOrder}
		device  = Traits{MaxRanks: 4, Steps: 80, GPU: true, Rounding: AnyOrder}
		frames  = []counter{messages("ucx")}
		moves   = []counter{{"ucx's Mover", func(s collective.Stats) int64 { return s.Transports["ucx"].SingleCopy }}}
	)
	chosen := chosenSeeds(t)
	for _, c := range []configuration{
		{"ucx", goroutines, options, host, []uint64{70}, frames},
		{"ucx-processes", processes, options, host, []uint64{71}, frames},
		{"ucx-sweep", goroutines, options, sweep, []uint64{1}, moves},
		{"sim-ucx", simulated, options, device, []uint64{170}, frames},
		{"real-ucx", processes, options, device, []uint64{171}, frames},
	} {
		t.Run(c.name, func(t *testing.T) {
			if c.name == "real-ucx" {
				cudatest.Real(t)
			}
			if chosen != nil {
				c.seeds, c.carries = chosen, nil
			}
			for _, seed := range c.seeds {
				t.Run(fmt.Sprint(seed), func(t *testing.T) { c.run(t, seed) })
			}
		})
	}
}
