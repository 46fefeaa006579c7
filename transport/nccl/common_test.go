package nccl_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/ranktest"
	"github.com/gorun-hpc/gorun/internal/setup"
	"github.com/gorun-hpc/gorun/transport"
)

var forced = collective.WithGPUCollectives(collective.NCCL)

func ranks(n int, options ...collective.Option) ranktest.Job {
	return ranktest.Job{Ranks: n, Options: options}
}

// sum is exact in whatever order NCCL adds.
var sum = ranktest.Collective{Kind: transport.Allreduce, Type: elem.TypeInt32, Op: elem.Sum, Count: 1000, Memory: ranktest.Device}

func carried(c *collective.Comm) int64 { return c.Stats().Transports["nccl"].Collective }

// onNCCL checks call, and that NCCL ran it.
func onNCCL(ctx context.Context, c *collective.Comm, call ranktest.Collective) error {
	before := carried(c)
	if err := call.Check(ctx, c); err != nil {
		return err
	}
	return equal(fmt.Sprintf("the bytes of %+v on NCCL", call), carried(c)-before, int64(call.Count*call.Type.Size()))
}

// offNCCL checks call, and that it fell back.
func offNCCL(ctx context.Context, c *collective.Comm, call ranktest.Collective) error {
	bytes, fallbacks := carried(c), c.Stats().NCCL.Fallbacks
	return errors.Join(call.Check(ctx, c),
		equal("the bytes on NCCL", carried(c), bytes), equal("the fallbacks", c.Stats().NCCL.Fallbacks, fallbacks+1))
}

func equal[T comparable](what string, got, want T) error {
	if got != want {
		return fmt.Errorf("%s: got %+v, want %+v", what, got, want)
	}
	return nil
}

// eventually returns check's last error, unless it passes within 20 seconds.
func eventually(check func() error) (err error) {
	for deadline := time.Now().Add(20 * time.Second); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if err = check(); err == nil {
			break
		}
	}
	return err
}

func live(c *collective.Comm, want int) error {
	return equal("live communicators", c.Stats().NCCL.Communicators, want)
}

// wrapDriver is the option that passes each rank's driver through wrap.
func wrapDriver(wrap func(rank int, d cuda.Driver) cuda.Driver) collective.Option {
	return func(s *setup.Setup) {
		load := s.Driver
		s.Driver = func(rank int) (cuda.Driver, error) {
			d, err := load(rank)
			if err != nil {
				return nil, err
			}
			return wrap(rank, d), nil
		}
	}
}

// must ends a rank whose preparations fail.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func withDriver(d cuda.Driver) collective.Option {
	return func(s *setup.Setup) { s.Driver = func(int) (cuda.Driver, error) { return d, nil } }
}
