package nccl_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/gpu"
	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/nccl"
	"github.com/gorun-hpc/gorun/internal/nccl/nccltest"
	"github.com/gorun-hpc/gorun/internal/ranktest"
	"github.com/gorun-hpc/gorun/internal/reduce"
	"github.com/gorun-hpc/gorun/transport"
)

func TestEveryCollective(t *testing.T) {
	for _, n := range []int{2, 4} {
		t.Run(fmt.Sprint(n), func(t *testing.T) {
			nccltest.OnNCCL(t, ranks(n), func(ctx context.Context, c *collective.Comm) error {
				for _, check := range []ranktest.Func{everyCopy, integerReductions, floatReductions, sameBits, foreignMemory} {
					if err := check(ctx, c); err != nil {
						return err
					}
				}
				stats := c.Stats().NCCL
				return errors.Join(equal("the peak", stats.Peak, 1), equal("the fallbacks", stats.Fallbacks, 0))
			})
		})
	}
}

// forms calls check with each of kinds, in place and not, going round the roots
// and alignments.
func forms(c *collective.Comm, call ranktest.Collective, kinds []transport.Kind, check func(ranktest.Collective) error) error {
	turn := int(call.Type)
	call.Memory = ranktest.Device
	for _, call.Kind = range kinds {
		for _, call.InPlace = range []bool{false, call.Kind != transport.Alltoall} {
			turn++
			call.Root, call.Aligned, call.Nonblocking = turn%c.Size(), turn%3 == 0, turn%5 < 2
			if err := check(call); err != nil {
				return err
			}
		}
	}
	return nil
}

var (
	copies     = []transport.Kind{transport.Broadcast, transport.Scatter, transport.Gather, transport.Allgather, transport.Alltoall}
	reductions = []transport.Kind{transport.Reduce, transport.Allreduce, transport.ReduceScatter}
)

func everyCopy(ctx context.Context, c *collective.Comm) error {
	for _, call := range []ranktest.Collective{
		{Type: elem.TypeBool, Count: 1}, {Type: elem.TypeInt16, Count: 33}, {Type: elem.TypeBFloat16, Count: 1001},
		{Type: elem.TypeFloat32, Count: 70_001}, {Type: elem.TypeComplex128, Count: 7},
	} {
		if err := forms(c, call, copies, func(call ranktest.Collective) error { return onNCCL(ctx, c, call) }); err != nil {
			return err
		}
	}
	return nil
}

func integerReductions(ctx context.Context, c *collective.Comm) error {
	for _, call := range []ranktest.Collective{
		{Type: elem.TypeInt8, Op: elem.Min, Count: 129}, {Type: elem.TypeUint8, Op: elem.Max, Count: 129},
		{Type: elem.TypeInt32, Op: elem.Max, Count: 70_001}, {Type: elem.TypeUint32, Op: elem.Min, Count: 50},
		{Type: elem.TypeInt64, Op: elem.Min, Count: 50}, {Type: elem.TypeUint64, Op: elem.Max, Count: 50},
		{Type: elem.TypeInt8, Op: elem.Prod, Count: 129}, {Type: elem.TypeInt64, Op: elem.Sum, Count: 1},
	} {
		if err := forms(c, call, reductions, func(call ranktest.Collective) error { return onNCCL(ctx, c, call) }); err != nil {
			return err
		}
	}
	return nil
}

func floatReductions(ctx context.Context, c *collective.Comm) error {
	for _, call := range []ranktest.Collective{
		{Type: elem.TypeFloat16, Op: elem.Sum}, {Type: elem.TypeBFloat16, Op: elem.Sum}, {Type: elem.TypeBFloat16, Op: elem.Prod},
		{Type: elem.TypeFloat32, Op: elem.Sum}, {Type: elem.TypeFloat64, Op: elem.Prod},
		{Type: elem.TypeComplex64, Op: elem.Sum}, {Type: elem.TypeComplex128, Op: elem.Sum},
	} {
		call.Count = 301
		err := forms(c, call, reductions, func(call ranktest.Collective) error {
			if err := checkExact(ctx, c, call); err != nil {
				return fmt.Errorf("%+v: %w", call, err)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// wholeNumbers returns count elements from 1 to 4. Sums and products of four of
// them are exact in every type, and so in any order.
func wholeNumbers(t elem.Type, count, seed int) (b []byte) {
	for i := 0; len(b) < count*t.Size(); i++ {
		switch v := float32(1 + (i+seed)*(seed+3)%7%4); t {
		case elem.TypeFloat16:
			b = append(b, elem.Bytes([]elem.Float16{elem.NewFloat16(v)})...)
		case elem.TypeBFloat16:
			b = append(b, elem.Bytes([]elem.BFloat16{elem.NewBFloat16(v)})...)
		case elem.TypeFloat32, elem.TypeComplex64:
			b = append(b, elem.Bytes([]float32{v})...)
		default:
			b = append(b, elem.Bytes([]float64{float64(v)})...)
		}
	}
	return b
}

// checkExact checks a reduction of wholeNumbers.
func checkExact(ctx context.Context, c *collective.Comm, call ranktest.Collective) error {
	count, own, size := call.Count, 0, call.Type.Size()
	if call.Kind.Scatters() {
		count, own = c.Size()*call.Count, c.Rank()*call.Count
	}
	var blocks [][]byte
	for rank := range c.Size() {
		blocks = append(blocks, wholeNumbers(call.Type, count, rank)[own*size:][:call.Count*size])
	}
	input, output := wholeNumbers(call.Type, count, c.Rank()), make([]byte, call.Count*size)
	in := must(ranktest.NewRegion(c, call.Memory, call.Type, input, call.Aligned))
	out := must(ranktest.NewRegion(c, call.Memory, call.Type, output, call.Aligned))
	recv, result := out.Buffer, output
	if call.InPlace {
		recv, result = in.Sub(own, own+call.Count), input[own*size:][:len(output)]
	}
	if call.Kind != transport.Reduce || c.Rank() == call.Root {
		reduce.Fold(result, blocks, call.Type, call.Op)
	}
	before := carried(c)
	if err := call.Run(ctx, c, in.Buffer, recv); err != nil {
		return err
	}
	return errors.Join(in.Check(input), out.Check(output), in.Free(), out.Free(),
		equal("the bytes on NCCL", carried(c)-before, int64(len(output))))
}

// sameBits adds numbers whose sum depends on the order.
func sameBits(ctx context.Context, c *collective.Comm) error {
	const count = 50_001
	d := must(c.GPU())
	input := ranktest.Pattern(elem.TypeFloat32, count, c.Rank())
	p := must(d.Alloc(len(input)))
	b, mine := collective.Device[float32](p, count), make([]byte, len(input))
	if err := errors.Join(gpu.Upload(d, p, input), c.Allreduce(ctx, b, b, collective.Sum), gpu.Download(d, mine, p), d.Free(p)); err != nil {
		return err
	}
	first := slices.Clone(mine)
	if err := c.Broadcast(ctx, collective.Slice(first), 0); err != nil {
		return err
	}
	if bytes.Equal(mine, input) || !bytes.Equal(mine, first) {
		return errors.New("this rank's sum is its input, or not that of rank 0")
	}
	return nil
}

func foreignMemory(ctx context.Context, c *collective.Comm) error {
	call := sum
	for _, call.Memory = range ranktest.Foreign {
		if err := onNCCL(ctx, c, call); err != nil {
			return err
		}
	}
	return nil
}

// aged is a driver whose NCCL poses as the oldest release, and has only its functions.
type aged struct{ cuda.Driver }

func (d aged) NCCL() nccl.Library { return agedLibrary{must(nccl.Open(d.Driver))} }

type agedLibrary struct{ nccl.Library }

func (agedLibrary) Version() nccl.Version { return nccl.Oldest }

func (l agedLibrary) Launch(c cuda.Context, comm nccl.Comm, s cuda.Stream, operations []nccl.Operation) error {
	for _, o := range operations {
		if o.Function == nccl.Scatter || o.Function == nccl.Gather || o.Function == nccl.AlltoAll {
			return fmt.Errorf("NCCL %v cannot run %+v", nccl.Oldest, o)
		}
	}
	return l.Library.Launch(c, comm, s, operations)
}

func TestOlderReleasesGetSendsAndReceives(t *testing.T) {
	age := wrapDriver(func(_ int, d cuda.Driver) cuda.Driver { return aged{d} })
	for _, n := range []int{1, 4} {
		t.Run(fmt.Sprint(n), func(t *testing.T) {
			nccltest.OnNCCL(t, ranks(n, age, forced), func(ctx context.Context, c *collective.Comm) error {
				return errors.Join(everyCopy(ctx, c), equal("the version", c.Stats().NCCL.Version, "2.18.0"))
			})
		})
	}
}

func TestOneRankUsesNCCLIfForced(t *testing.T) {
	nccltest.OnNCCL(t, ranks(1, forced), func(ctx context.Context, c *collective.Comm) error {
		return errors.Join(everyCopy(ctx, c), integerReductions(ctx, c))
	})
}

func TestSubgroups(t *testing.T) {
	nccltest.OnNCCL(t, ranks(4), func(ctx context.Context, c *collective.Comm) error {
		// Ranks 2 and 0, and ranks 3 and 1.
		half := must(c.Split(ctx, c.Rank()%2, -c.Rank()))
		call := sum
		for _, call.Kind = range slices.Concat(copies, reductions) {
			if err := onNCCL(ctx, half, call); err != nil {
				return err
			}
		}
		// One half closes, and the other must not hear of it.
		if c.Rank() == 2 {
			if err := half.Close(); err != nil {
				return err
			}
		}
		if c.Rank()%2 == 0 {
			return errors.Join(eventually(func() error { return live(c, 0) }), c.Barrier(ctx))
		}
		return errors.Join(c.Barrier(ctx), onNCCL(ctx, half, sum))
	})
}

func TestTwoCommsAtOnce(t *testing.T) {
	const rounds = 30
	nccltest.OnNCCL(t, ranks(2), func(ctx context.Context, c *collective.Comm) error {
		var both errgroup.Group
		comms := []*collective.Comm{c, must(c.Dup(ctx))}
		if err := errors.Join(onNCCL(ctx, comms[0], sum), onNCCL(ctx, comms[1], sum)); err != nil {
			return err
		}
		before := carried(c)
		for _, comm := range comms {
			both.Go(func() (err error) {
				for i := 0; i < rounds && err == nil; i++ {
					err = sum.Check(ctx, comm)
				}
				return err
			})
		}
		if err := both.Wait(); err != nil {
			return err
		}
		ran := (carried(c) - before) / int64(sum.Count*sum.Type.Size())
		return equal("the calls that NCCL ran or declined", ran+c.Stats().NCCL.Fallbacks, 2*rounds)
	})
}

func TestMismatchKeepsTheCommunicator(t *testing.T) {
	nccltest.OnNCCL(t, ranks(2), func(ctx context.Context, c *collective.Comm) error {
		odd := sum
		odd.Count += c.Rank()
		for range 2 { // before there is one, and after
			if err := errors.Join(ranktest.Expect(odd.Check(ctx, c), collective.ErrMismatch), onNCCL(ctx, c, sum)); err != nil {
				return err
			}
		}
		return nil
	})
}
