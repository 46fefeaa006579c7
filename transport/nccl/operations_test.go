package nccl_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/gpu"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/nccl/ncclsim"
	"github.com/gorun-hpc/gorun/internal/nccl/nccltest"
	"github.com/gorun-hpc/gorun/internal/ranktest"
	"github.com/gorun-hpc/gorun/transport"
)

// averagesOnNCCL checks means that are whole numbers. They must be exact unless near is given.
func averagesOnNCCL[T collective.Element](ctx context.Context, c *collective.Comm, from func(float64) T, near func(got, want T) bool) error {
	const count = 32<<13 + 3 // leaves a rest after the 32 blocks of NCCL's kernel for one rank
	values, d := make([]T, count), must(c.GPU())
	for i := range values {
		values[i] = from(float64(1 + i%7 + 2*c.Rank()))
	}
	bytes, before := len(elem.Bytes(values)), carried(c)
	in, out := must(d.Alloc(bytes)), must(d.Alloc(bytes))
	err := errors.Join(gpu.Upload(d, in, values), gpu.Upload(d, out, make([]T, count)),
		c.Allreduce(ctx, collective.Device[T](in, count), collective.Device[T](out, count), collective.Avg),
		gpu.Download(d, values, out), d.Free(in), d.Free(out), equal("the bytes on NCCL", carried(c)-before, int64(bytes)))
	for i, got := range values {
		if want := from(float64(i%7 + c.Size())); got != want && (near == nil || !near(got, want)) {
			return errors.Join(err, fmt.Errorf("mean %d of %T is %v, want %v", i, got, got, want))
		}
	}
	return err
}

func TestAvg(t *testing.T) {
	for _, n := range []int{1, 2, 3} {
		t.Run(fmt.Sprint(n), func(t *testing.T) {
			nccltest.OnNCCL(t, ranks(n, forced), func(ctx context.Context, c *collective.Comm) error {
				err := averagesOnNCCL(ctx, c, func(v float64) float32 { return float32(v) },
					func(got, want float32) bool { return max(got-want, want-got) < want*0x1p-22 })
				if n == 3 {
					return err
				}
				return errors.Join(err,
					averagesOnNCCL(ctx, c, func(v float64) complex128 { return complex(v, -2*v) }, nil),
					averagesOnNCCL(ctx, c, func(v float64) collective.BFloat16 { return collective.NewBFloat16(float32(v)) }, nil))
			})
		})
	}
}

func TestScansLocsAndInexactMeansAreDeclined(t *testing.T) {
	eitherWay(t, ranks(3), func(t *testing.T, job ranktest.Job, declined verdict) {
		nccltest.Simulated(t, job, ncclsim.Options{}, func(ctx context.Context, c *collective.Comm) (err error) {
			for _, test := range []struct {
				kind   transport.Kind
				typ    elem.Type
				op     elem.Op
				reason string
			}{
				{transport.Scan, elem.TypeInt32, elem.Sum, "NCCL has no Scan"},
				{transport.Exscan, elem.TypeInt32, elem.Sum, "or Exscan"},
				{transport.Allreduce, elem.TypeLocFloat32, elem.MinLoc, "NCCL has no MinLoc of Loc[float32]"},
				{transport.Reduce, elem.TypeLocInt64, elem.MaxLoc, "NCCL has no MaxLoc of Loc[int64]"},
				{transport.Allreduce, elem.TypeFloat16, elem.Avg, "would lose small values"},
				{transport.Allreduce, elem.TypeBFloat16, elem.Avg, "would round 1/3"},
			} {
				call := sum
				call.Kind, call.Type, call.Op = test.kind, test.typ, test.op
				err = errors.Join(err, declined(ctx, c, call, test.reason))
			}
			gather := sum
			gather.Kind, gather.Type = transport.Allgather, elem.TypeLocFloat64
			return errors.Join(err, onNCCL(ctx, c, gather))
		})
	})
}

func TestReproducibleKeepsOnlyExactCallsOnNCCL(t *testing.T) {
	eitherWay(t, ranks(3, collective.WithReproducible(true)), func(t *testing.T, job ranktest.Job, declined verdict) {
		nccltest.OnNCCL(t, job, func(ctx context.Context, c *collective.Comm) (err error) {
			for _, call := range []ranktest.Collective{
				{Kind: transport.Allreduce, Type: elem.TypeFloat32, Op: elem.Sum},
				{Kind: transport.Allreduce, Type: elem.TypeFloat64, Op: elem.Avg},
				{Kind: transport.Reduce, Type: elem.TypeBFloat16, Op: elem.Prod},
				{Kind: transport.ReduceScatter, Type: elem.TypeComplex64, Op: elem.Sum},
			} {
				call.Count, call.Memory = 1001, ranktest.Device
				err = errors.Join(err, declined(ctx, c, call, "--reproducible"))
			}
			gather := sum
			gather.Kind, gather.Type = transport.Allgather, elem.TypeFloat32
			return errors.Join(err, onNCCL(ctx, c, sum), onNCCL(ctx, c, gather))
		})
	})
}
