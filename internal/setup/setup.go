// Package setup holds what collective's options act on. It is a package of its
// own so that this module's tests can set what users cannot: the driver, and
// the machines.
package setup

import (
	"slices"

	"github.com/gorun-hpc/gorun/internal/config"
	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/errs"
	"github.com/gorun-hpc/gorun/transport"
)

// Setup is everything that decides how a rank starts.
type Setup struct {
	config.Settings
	Transports []transport.Factory
	Driver     func(rank int) (cuda.Driver, error)
	Machines   []int // by rank, those that the ranks of Run pretend to be on; nil for one
}

// Option changes a Setup.
type Option func(*Setup)

// New applies options to the settings in the environment, and checks the result.
func New(options []Option) (*Setup, error) {
	settings, err := config.FromEnv()
	if err != nil {
		return nil, err
	}
	s := &Setup{Settings: settings, Driver: func(int) (cuda.Driver, error) { return cuda.System() }}
	for i, option := range options {
		if option == nil {
			return nil, errs.Invalidf("option %d is nil", i)
		}
		option(s)
	}
	if slices.ContainsFunc(s.Transports, func(f transport.Factory) bool { return f == nil }) {
		return nil, errs.Invalidf("WithTransport was given a nil factory")
	}
	if s.GPUMode == config.Staged && (s.GPUCollectives == config.NCCL || s.GPUCollectives == config.CUDAIPC) {
		return nil, errs.Invalidf("gpu-collectives is %s, which gpu-mode %s rules out", s.GPUCollectives, s.GPUMode)
	}
	if s.Encrypt && s.Network == config.UCX {
		return nil, errs.Invalidf("network is %s, which cannot encrypt", s.Network)
	}
	return s, s.Check()
}
