package nccl_test

import (
	"context"
	"testing"

	"github.com/gorun-hpc/gorun/gpu"
	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/cuda/cudasim"
	"github.com/gorun-hpc/gorun/internal/nccl/ncclsim"
	"github.com/gorun-hpc/gorun/transport"
	"github.com/gorun-hpc/gorun/transport/nccl"
	"github.com/gorun-hpc/gorun/transport/transporttest"
)

func TestConforms(t *testing.T) {
	if _, err := cuda.System(); err == nil {
		t.Skip("on a real GPU the suite wants reductions in rank order, and goroutines that share the card")
	}
	network := ncclsim.New(ncclsim.Options{SharedGPU: true})
	factory := nccl.New(nccl.Options{Communicators: 4, PretendGPUPerRank: true})
	transporttest.Run(t, transporttest.Subject{
		Device: true,
		Factory: func(ctx context.Context, env transport.Env) (transport.Transport, error) {
			return factory(ctx, connected{env, network})
		},
	})
	if ends, _ := network.Live(); ends > 0 {
		t.Errorf("%d ends of communicators are left", ends)
	}
}

// connected is an Env whose simulated GPU has NCCL.
type connected struct {
	transport.Env
	network *ncclsim.Network
}

func (c connected) GPU() (*gpu.Device, error) {
	d, err := c.Env.GPU()
	if err != nil {
		return nil, err
	}
	device := (*cuda.Device)(d)
	device, err = cuda.Open(ncclsim.Driver{Process: device.Driver().(*cudasim.Process), Network: c.network}, device.Ordinal())
	return (*gpu.Device)(device), err
}
