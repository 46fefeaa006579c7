package collective_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/gpu"
	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/cuda/cudasim"
	"github.com/gorun-hpc/gorun/internal/cuda/cudatest"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/nccl/ncclsim"
	"github.com/gorun-hpc/gorun/internal/ranktest"
	"github.com/gorun-hpc/gorun/internal/setup"
	"github.com/gorun-hpc/gorun/transport"
)

func ringAndSum(ctx context.Context, c *collective.Comm) error {
	sum := ranktest.Collective{Kind: transport.Allreduce, Type: elem.TypeInt32, Op: elem.Sum, Count: 1001, Memory: ranktest.Device}
	return errors.Join(ranktest.Ring(ctx, c, ranktest.Device, ranktest.Device, elem.TypeUint8, 5000), sum.Check(ctx, c))
}

// summedBy returns an error unless the named GPU transport, and not the other, has run collectives.
func summedBy(c *collective.Comm, name string) error {
	traffic := c.Stats().Transports
	for _, candidate := range []string{"nccl", "cudaipc", "staging"} {
		if (traffic[candidate].Collective > 0) != (candidate == name) {
			return fmt.Errorf("want all device collectives run by %s, got %+v", name, traffic)
		}
	}
	return nil
}

func TestARankTouchesOnlyItsOwnDevice(t *testing.T) {
	for _, test := range []struct {
		name    string
		visible [][]int // by rank
		devices []int   // that the ranks end up on
		carrier string  // which shows whether they were seen to share one
	}{
		{"all-see-all", [][]int{{0, 1, 2}, {0, 1, 2}, {0, 1, 2}}, []int{0, 1, 2}, "nccl"},
		{"all-have-ordinal-0", [][]int{{3}, {1}, {2}}, []int{3, 1, 2}, "nccl"},
		{"reversed", [][]int{{3, 2, 1}, {3, 2, 1}, {3, 2, 1}}, []int{3, 2, 1}, "nccl"},
		{"one-device-under-three-ordinals", [][]int{{2, 0, 1}, {0, 2, 1}, {0, 1, 2}}, []int{2, 2, 2}, "cudaipc"},
		{"two-share", [][]int{{1}, {3}, {1}}, []int{1, 3, 1}, "cudaipc"},
	} {
		t.Run(test.name, func(t *testing.T) {
			job := ranktest.Job{
				Ranks: 3, Options: []collective.Option{ncclsim.New(ncclsim.Options{}).Install},
				Machine: cudasim.Options{Devices: 4, PeerAccess: true}, Visible: func(rank int) []int { return test.visible[rank] },
			}
			processes := job.Simulated(t, func(ctx context.Context, c *collective.Comm) error {
				return errors.Join(ringAndSum(ctx, c), summedBy(c, test.carrier))
			})
			for rank, p := range processes {
				if want := test.devices[rank : rank+1]; !slices.Equal(p.Contexts(), want) {
					t.Errorf("rank %d has contexts on devices %v, want %v", rank, p.Contexts(), want)
				}
			}
		})
	}
}

// A rank whose program picks a device for itself must not get a second one dealt.
func TestTheFirstBufferPicksTheDevice(t *testing.T) {
	machine := cudatest.Machine(t, cudasim.Options{Devices: 3, PeerAccess: true})
	processes := []*cudasim.Process{machine.NewProcess(), machine.NewProcess()}
	drivers := func(s *setup.Setup) { s.Driver = func(rank int) (cuda.Driver, error) { return processes[rank], nil } }
	ranks(2, drivers).Goroutines(t, func(ctx context.Context, c *collective.Comm) error {
		d, err := cuda.Open(processes[c.Rank()], 2)
		if err != nil {
			return err
		}
		p, err := (*gpu.Device)(d).Alloc(8)
		return errors.Join(err, c.Broadcast(ctx, collective.Device[byte](p, 8), 0), errorOf(c.GPU()),
			equal("devices with a context", processes[c.Rank()].Contexts(), []int{2}))
	})
}

// On the real driver: one rank names the GPU by its UUID and one by its ordinal, and
// the third sees none.
func TestVisibleDevicesDifferByRank(t *testing.T) {
	const uuidVariable = "TEST_GPU_UUID"
	switch os.Getenv("GORUN_RANK") {
	case "":
		_, id, err := cudatest.Real(t).Identify(0)
		if err != nil {
			t.Fatal(err)
		}
		t.Setenv(uuidVariable, gpu.UUID(id).String())
	case "0":
		t.Setenv("CUDA_VISIBLE_DEVICES", os.Getenv(uuidVariable))
	case "2":
		t.Setenv("CUDA_VISIBLE_DEVICES", "")
	}
	ranks(3, collective.WithGPUs(0)).Processes(t, func(ctx context.Context, c *collective.Comm) error {
		users, err := c.Split(ctx, min(gpu.Count(), 1)-1, 0)
		if err != nil || users == nil {
			return errors.Join(err, ranktest.Expect(errorOf(c.GPU()), gpu.ErrNoGPU), c.Barrier(ctx))
		}
		return errors.Join(equal("ranks with a GPU", users.Size(), 2), ringAndSum(ctx, users), summedBy(c, "cudaipc"),
			equal("the version of NCCL, which ranks on one GPU do not load", c.Stats().NCCL.Version, ""), c.Barrier(ctx))
	})
}

func TestInsistingOnATransportThatCannotRun(t *testing.T) {
	for _, test := range []struct {
		which   collective.GPUCollectives
		machine cudasim.Options
		reason  string
	}{
		{collective.NCCL, cudasim.Options{}, "ranks 0 and 1 share GPU-"},
		{collective.NCCL, cudasim.Options{Devices: 2}, "has no NCCL"},
		{collective.CUDAIPC, cudasim.Options{Devices: 2}, "no peer access"},
	} {
		job := ranktest.Job{Ranks: 2, Machine: test.machine, Options: []collective.Option{collective.WithGPUCollectives(test.which)}}
		job.Simulated(t, func(ctx context.Context, c *collective.Comm) error {
			content := ranktest.Pattern(elem.TypeInt32, 100, c.Rank())
			b, err := ranktest.NewRegion(c, ranktest.Device, elem.TypeInt32, content, false)
			if err != nil {
				return err
			}
			for range 2 {
				err = errors.Join(err, invalid(c.Allreduce(ctx, b.Buffer, b.Buffer, collective.Sum), "--gpu-collectives is "+string(test.which), test.reason))
			}
			// A rank that is turned down before any vote still takes its turn.
			odd := c.Ibarrier
			if c.Rank() == 0 {
				odd = func() *collective.Request { return c.Iallreduce(b.Buffer, b.Buffer, collective.Xor) }
			}
			return errors.Join(err, ranktest.Expect(errorOf(odd().Wait(ctx)), collective.ErrMismatch), b.Check(content), c.Barrier(ctx))
		})
	}
}
