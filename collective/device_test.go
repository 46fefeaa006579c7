package collective_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/cuda/cudasim"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/ranktest"
	"github.com/gorun-hpc/gorun/transport"
)

// carriedBy returns an error unless the named GPU transport, and not the other, has carried data.
func carriedBy(c *collective.Comm, name string) error {
	stats := c.Stats()
	for _, candidate := range []string{"cudaipc", "staging"} {
		if used := stats.Transports[candidate] != (collective.Traffic{}); used != (candidate == name) {
			return fmt.Errorf("want all device data carried by %s, got %+v", name, stats.Transports)
		}
	}
	return nil
}

func deviceTraffic(ctx context.Context, c *collective.Comm) error {
	for _, size := range []int{1, 4099, 512<<10 + 1, unlessRacing(2*large+3, 0)} {
		if err := ranktest.Ring(ctx, c, ranktest.Device, ranktest.Device, elem.TypeUint8, size); err != nil {
			return err
		}
	}
	return ranktest.Sweep(ctx, c, ranktest.Device, 0, 1, 1001, unlessRacing(70_001, 9001))
}

func TestDeviceBuffers(t *testing.T) {
	for mode, name := range map[collective.GPUMode]string{collective.Aware: "cudaipc", collective.Staged: "staging"} {
		for _, n := range unlessRacing([]int{1, 2, 4}, []int{3}) {
			t.Run(fmt.Sprint(mode, "-", n), func(t *testing.T) {
				ranks(n, collective.WithGPUMode(mode)).OnGPU(t, func(ctx context.Context, c *collective.Comm) error {
					return errors.Join(deviceTraffic(ctx, c), carriedBy(c, name))
				})
			})
		}
	}
}

func TestMessagesBetweenHostAndDevice(t *testing.T) {
	ranks(3).OnGPU(t, func(ctx context.Context, c *collective.Comm) (err error) {
		for _, size := range []int{0, 1, 5000, 2*large + 1} {
			for _, host := range []ranktest.Memory{ranktest.Heap, ranktest.Alloc} {
				err = errors.Join(err, ranktest.Ring(ctx, c, host, ranktest.Device, elem.TypeUint8, size),
					ranktest.Ring(ctx, c, ranktest.Device, host, elem.TypeUint8, size))
			}
		}
		return errors.Join(err, carriedBy(c, "staging"))
	})
}

func TestSeveralSimulatedDevices(t *testing.T) {
	for _, test := range []struct {
		name    string
		machine cudasim.Options
		carrier string
	}{
		{"one-each", cudasim.Options{Devices: 4, PeerAccess: true}, "cudaipc"},
		{"two-each", cudasim.Options{Devices: 2, PeerAccess: true}, "cudaipc"},
		{"no-peer-access", cudasim.Options{Devices: 4}, "staging"},
		{"no-ipc", cudasim.Options{NoIPC: true}, "staging"},
	} {
		t.Run(test.name, func(t *testing.T) {
			processes := ranktest.Job{Ranks: 4, Machine: test.machine}.Simulated(t, func(ctx context.Context, c *collective.Comm) error {
				return errors.Join(deviceTraffic(ctx, c), carriedBy(c, test.carrier))
			})
			for rank, p := range processes {
				if want := []int{rank % max(test.machine.Devices, 1)}; !slices.Equal(p.Contexts(), want) {
					t.Errorf("rank %d has contexts on devices %v, want %v", rank, p.Contexts(), want)
				}
			}
		})
	}
}

func TestGPUsAreDealtAsAskedAndOnlyOnUse(t *testing.T) {
	job := ranktest.Job{Ranks: 4, Machine: cudasim.Options{Devices: 3}, Options: []collective.Option{collective.WithGPUs(2, 0)}}
	processes := job.Simulated(t, func(ctx context.Context, c *collective.Comm) error {
		if c.Rank() == 3 {
			return c.Barrier(ctx)
		}
		return errors.Join(errorOf(c.GPU()), c.Barrier(ctx))
	})
	for rank, want := range [][]int{{2}, {0}, {2}, nil} {
		if got := processes[rank].Contexts(); !slices.Equal(got, want) {
			t.Errorf("rank %d has contexts on devices %v, want %v", rank, got, want)
		}
	}
}

func TestMoreRanksThanOneKernelTakes(t *testing.T) {
	ranks(65).Simulated(t, func(ctx context.Context, c *collective.Comm) error {
		call := ranktest.Collective{Kind: transport.Allreduce, Type: elem.TypeFloat32, Op: elem.Sum, Count: 9, Memory: ranktest.Device}
		return errors.Join(call.Check(ctx, c), carriedBy(c, "staging"))
	})
}

func TestACrashOnOneGPUFailsEveryRank(t *testing.T) {
	operations := map[string]func(context.Context, *collective.Comm, collective.Buffer) error{
		"allreduce": func(ctx context.Context, c *collective.Comm, b collective.Buffer) error {
			return c.Allreduce(ctx, b, b, collective.Sum)
		},
		"exchange": func(ctx context.Context, c *collective.Comm, b collective.Buffer) error {
			return collective.Waitall(ctx, c.Isend(b.Sub(0, 100), 1-c.Rank(), 0), c.Irecv(b.Sub(100, 200), 1-c.Rank(), 0))
		},
	}
	inBothModes(t, func(t *testing.T, mode collective.Option) {
		for name, operation := range operations {
			for victim := range 2 {
				t.Run(fmt.Sprint(name, victim), func(t *testing.T) {
					job := ranks(2, mode)
					job.Reckless = true
					job.Define = func(m *cudasim.Machine) {
						m.Define("dawdle", func(*cudasim.Launch) error { return errors.New("crash") })
					}
					job.Simulated(t, func(ctx context.Context, c *collective.Comm) error {
						w, err := newWorkbench(c)
						if err != nil {
							return err
						}
						if c.Rank() != victim {
							err := operation(ctx, c, w.buffer())
							return equal("failed by itself", err != nil && ctx.Err() == nil, true)
						}
						err = operation(ctx, c, w.filledLate(1, 0))
						_ = c.Close() // a broken context cannot release anything
						return ranktest.Expect(err, cuda.ErrLaunchFailed)
					})
				})
			}
		}
	})
}
