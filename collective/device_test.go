package collective_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/gpu"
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
	for _, size := range []int{1, 4099, 512<<10 + 1, 2*large + 3} {
		if err := ranktest.Ring(ctx, c, ranktest.Device, ranktest.Device, elem.TypeUint8, size); err != nil {
			return err
		}
	}
	return ranktest.Sweep(ctx, c, ranktest.Device, 0, 1, 1001, 70_001)
}

func TestDeviceBuffers(t *testing.T) {
	for mode, name := range map[collective.GPUMode]string{collective.Aware: "cudaipc", collective.Staged: "staging"} {
		for _, n := range []int{1, 2, 4} {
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

// dawdlePTX holds a kernel that takes 30 ms.
const dawdlePTX = `
.version 6.3
.target sm_75
.address_size 64

.visible .entry dawdle()
{
	.reg .u64 %end, %now;
	.reg .pred %early;
	mov.u64 %end, %globaltimer;
	add.u64 %end, %end, 30000000;
again:
	mov.u64 %now, %globaltimer;
	setp.lt.u64 %early, %now, %end;
	@%early bra again;
	ret;
}
`

// A slowBuffer is device memory that is filled late, on a stream of its own.
type slowBuffer struct {
	device *gpu.Device
	dawdle *gpu.Kernel
	stream gpu.Stream
	p      gpu.Ptr
}

const slowBytes = 100_000

func (b slowBuffer) filledLateWith(value byte) collective.Buffer {
	one := gpu.Dim{X: 1}
	if err := errors.Join(b.dawdle.Launch(b.stream, one, one), b.device.Fill(b.p, value, slowBytes, b.stream)); err != nil {
		panic(err)
	}
	return collective.Device[byte](b.p, slowBytes).On(b.stream)
}

func (b slowBuffer) holds(value byte) error {
	got := make([]byte, slowBytes)
	err := errors.Join(b.device.Sync(b.stream), gpu.Download(b.device, got, b.p))
	return errors.Join(err, equal("buffer", got, bytes.Repeat([]byte{value}, slowBytes)))
}

func TestOperationsWaitForTheirStreams(t *testing.T) {
	test := func(ctx context.Context, c *collective.Comm) error {
		d, err := c.GPU()
		if err != nil {
			return err
		}
		module, err := d.LoadPTX(dawdlePTX)
		if err != nil {
			return err
		}
		dawdle, kernelErr := module.Kernel("dawdle")
		p, allocErr := d.Alloc(slowBytes)
		own, streamErr := d.NewStream()
		if err := errors.Join(kernelErr, allocErr, streamErr); err != nil {
			return err
		}
		for _, stream := range []gpu.Stream{0, own} {
			b := slowBuffer{d, dawdle, stream, p}
			// In one direction the sender copies, and in the other the receiver.
			for sender := range 2 {
				if c.Rank() == sender {
					err = errors.Join(err, c.Send(ctx, b.filledLateWith(byte(10+sender)), 1-sender, 0),
						c.Send(ctx, collective.Device[byte](p, slowBytes), 1-sender, 0))
				} else {
					// First only the sender is late, and then only the receiver.
					err = errors.Join(err, errorOf(c.Recv(ctx, collective.Device[byte](p, slowBytes), sender, 0)), b.holds(byte(10+sender)),
						errorOf(c.Recv(ctx, b.filledLateWith(99), sender, 0)), b.holds(byte(10+sender)))
				}
			}
			sum := b.filledLateWith(byte(1 + c.Rank()))
			err = errors.Join(err, c.Allreduce(ctx, sum, sum, collective.Sum), b.holds(3))
		}
		return errors.Join(err, d.DestroyStream(own), d.Free(p), module.Close())
	}
	inBothModes(t, func(t *testing.T, mode collective.Option) {
		job := ranks(2, mode)
		job.Define = func(m *cudasim.Machine) {
			m.Define("dawdle", func(*cudasim.Launch) error { time.Sleep(10 * time.Millisecond); return nil })
		}
		job.OnGPUProcesses(t, test)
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
						d, _ := c.GPU()
						module, _ := d.LoadPTX(dawdlePTX)
						dawdle, _ := module.Kernel("dawdle")
						p, _ := d.Alloc(slowBytes)
						if c.Rank() != victim {
							err := operation(ctx, c, collective.Device[byte](p, slowBytes))
							return errors.Join(equal("failed by itself", err != nil && ctx.Err() == nil, true), module.Close())
						}
						err := operation(ctx, c, slowBuffer{d, dawdle, 0, p}.filledLateWith(1))
						_ = c.Close() // a broken context cannot release anything
						return ranktest.Expect(err, cuda.ErrLaunchFailed)
					})
				})
			}
		}
	})
}
