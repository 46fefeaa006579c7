package collective_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/gpu"
	"github.com/gorun-hpc/gorun/internal/ranktest"
)

// An atom takes 40 bytes, which divide no chunk of any protocol.
type atom struct {
	Position [3]float64
	ID       int32
	Fixed    bool
	Charge   float64
}

func atoms(rank, n int) []atom {
	s := make([]atom, n)
	for i := range s {
		s[i] = atom{Position: [3]float64{float64(rank), float64(i)}, ID: int32(i), Fixed: i%3 == 0, Charge: -1}
	}
	return s
}

func TestRecordsTravelWhole(t *testing.T) {
	ranks(3).OnHost(t, func(ctx context.Context, c *collective.Comm) (err error) {
		me, left := c.Rank(), (c.Rank()+2)%3
		for _, n := range []int{1, 205, 9001} {
			mine, got, all := collective.Records(atoms(me, n)), make([]atom, n+1), make([]atom, 3*n)
			sending := c.Isend(mine, (me+1)%3, 0)
			status, recvErr := c.Recv(ctx, collective.Records(got), left, 0)
			err = errors.Join(err, recvErr, errorOf(sending.Wait(ctx)), equal("Len", mine.Len(), n),
				equal("the status", status, collective.Status{Source: left, Count: n, Bytes: 40 * n}),
				equal("the message", got, append(atoms(left, n), atom{})),
				c.Allgather(ctx, mine, collective.Records(all)),
				equal("all", all, slices.Concat(atoms(0, n), atoms(1, n), atoms(2, n))))
		}
		return err
	})
}

func TestRecordsAreToldApartByLayout(t *testing.T) {
	type pair struct{ A, B float64 }
	type renamed struct{ X, Y float64 }
	type mixed struct {
		A float64
		B int64
	}
	ranks(2).Goroutines(t, func(ctx context.Context, c *collective.Comm) error {
		pairs, others := collective.Records(make([]pair, 2)), collective.Records(make([]mixed, 2))
		pass := func(from, to collective.Buffer) error {
			return errors.Join(c.Send(ctx, from, c.Rank(), 0), errorOf(c.Recv(ctx, to, c.Rank(), 0)))
		}
		return errors.Join(
			pass(pairs, collective.Records(make([]renamed, 2))),
			pass(pairs, collective.Slice(make([]byte, 32))),
			pass(collective.Records([]time.Duration{1}), collective.Value(new(int64))),
			ranktest.Expect(pass(pairs, others), collective.ErrMismatch, "record(16 bytes"),
			ranktest.Expect(pass(pairs, pairs.Sub(0, 1)), collective.ErrTruncated, "sent 2 record"),
			ranktest.Expect(c.Broadcast(ctx, []collective.Buffer{pairs, others}[c.Rank()], 0), collective.ErrMismatch, "Broadcast(2 record(16 bytes"))
	})
}

func TestInvalidRecordsAndOps(t *testing.T) {
	type named struct {
		Mass  float64
		Parts [2]struct{ Name string }
	}
	ranks(2).Goroutines(t, func(ctx context.Context, c *collective.Comm) error {
		send := func(b collective.Buffer) error { return c.Send(ctx, b, 0, 0) }
		reduce := func(b collective.Buffer, op collective.Op) error { return c.Allreduce(ctx, b, b, op) }
		return errors.Join(
			invalid(send(collective.Records(make([]named, 1))), "named.Parts[i].Name has the type string", "pointer"),
			invalid(send(collective.Records([]*int(nil))), "*int"),
			invalid(send(collective.Records(make([]time.Time, 1))), "time.Time.loc"),
			invalid(send(collective.Records(make([][]byte, 1))), "[]uint8"),
			invalid(send(collective.Records(make([]error, 1))), "error"),
			invalid(send(collective.Records(make([]struct{ M map[int]int }, 1))), ".M has"),
			invalid(send(collective.Records(make([]struct{}, 1))), "0 bytes"),
			invalid(send(collective.Records([][1 << 20]byte(nil))), "1048576 bytes", "1 to 1048575"),
			invalid(send(collective.DeviceRecords[named](256, 1)), "DeviceRecords", "pointer"),
			invalid(send(collective.DeviceRecords[atom](260, 1)), "0x104", "aligned"),
			invalid(send(collective.DeviceRecords[atom](256, 1<<60)), "length of 1152921504606846976"),
			invalid(reduce(collective.Records(atoms(0, 1)), collective.Sum), "Sum cannot reduce record(40 bytes"),
			invalid(reduce(collective.Value(new(int)), compose), "affine cannot reduce int64"),
			invalid(reduce(nothing, collective.NewOp[int](nil, true)), "nil function"),
			invalid(reduce(nothing, collective.NewOp(func(_, _ []string) {}, true)), "NewOp", "string"),
			c.Barrier(ctx))
	})
}

// An affine is the map x → Scale·x + Shift. Composing them is associative, and not commutative.
type affine struct{ Scale, Shift, Steps uint32 }

func (f affine) then(g affine) affine {
	return affine{g.Scale * f.Scale, g.Scale*f.Shift + g.Shift, f.Steps + g.Steps}
}

var compose = collective.NewOp(func(acc, in []affine) {
	for i := range acc {
		acc[i] = acc[i].then(in[i])
	}
}, false)

// composed returns n elements of the composition over ranks [lo, hi).
func composed(lo, hi, n int) []affine {
	s := slices.Repeat([]affine{{Scale: 1}}, n)
	for i := range s {
		for rank := lo; rank < hi; rank++ {
			s[i] = s[i].then(affine{uint32(2*(rank+i) + 3), uint32(rank*rank + i), 1})
		}
	}
	return s
}

// throughMemory runs call in place on a copy of data in host or device memory, and returns the result.
func throughMemory(c *collective.Comm, onDevice bool, data []affine, call func(collective.Buffer) error) ([]affine, error) {
	if !onDevice {
		return data, call(collective.Records(data))
	}
	d, err := c.GPU()
	if err != nil {
		return nil, err
	}
	p, err := d.Alloc(12 * len(data))
	if err != nil {
		return nil, err
	}
	return data, errors.Join(gpu.Upload(d, p, data), call(collective.DeviceRecords[affine](p, len(data))), gpu.Download(d, data, p), d.Free(p))
}

func composeEveryWay(onDevice bool, counts ...int) ranktest.Func {
	return func(ctx context.Context, c *collective.Comm) (err error) {
		me, size := c.Rank(), c.Size()
		for _, n := range counts {
			check := func(name string, count int, want []affine, call func(b collective.Buffer) error) {
				got, callErr := throughMemory(c, onDevice, composed(me, me+1, count), call)
				if callErr != nil || !slices.Equal(got, want) {
					err = errors.Join(err, callErr, fmt.Errorf("%s of %d elements is wrong", name, n))
				}
			}
			root, atRoot := n%size, composed(me, me+1, n)
			if me == root {
				atRoot = composed(0, size, n)
			}
			scattered := composed(me, me+1, n*size)
			copy(scattered[me*n:][:n], composed(0, size, n*size)[me*n:])
			check("Allreduce", n, composed(0, size, n), func(b collective.Buffer) error { return c.Allreduce(ctx, b, b, compose) })
			check("Reduce", n, atRoot, func(b collective.Buffer) error { return c.Reduce(ctx, b, b, compose, root) })
			check("Scan", n, composed(0, me+1, n), func(b collective.Buffer) error { return c.Scan(ctx, b, b, compose) })
			check("Exscan", n, composed(0, max(me, 1), n), func(b collective.Buffer) error { return errorOf(c.Iexscan(b, b, compose).Wait(ctx)) })
			check("ReduceScatter", n*size, scattered, func(b collective.Buffer) error {
				return c.ReduceScatter(ctx, b, b.Sub(me*n, (me+1)*n), compose)
			})
		}
		return err
	}
}

func TestANonCommutativeOp(t *testing.T) {
	for _, n := range []int{1, 2, 3, 6, 7} {
		t.Run(fmt.Sprint(n), func(t *testing.T) {
			ranks(n, collective.WithReproducible(n == 6)).OnHost(t, composeEveryWay(false, 1, 5, 700, 20_001/n))
		})
	}
	t.Run("device", func(t *testing.T) { ranks(3).OnGPU(t, composeEveryWay(true, 1, 45_001)) })
}

func TestAnOpThatPanicsRevokesTheComm(t *testing.T) {
	ranks(3).Goroutines(t, func(ctx context.Context, c *collective.Comm) error {
		broken := collective.NewOp(func(acc, in []int) { acc[0] /= in[0] }, true)
		_, err := collective.AllreduceValue(ctx, c, 0, broken)
		return ranktest.Expect(err, collective.ErrRevoked, "NewOp panicked", "divide by zero")
	})
}

func TestAnOpThatEndsItsGoroutineIsLoud(t *testing.T) {
	output, err := ranks(2).Launch(t, func() {
		collective.Main(func(ctx context.Context, c *collective.Comm) error {
			return errorOf(collective.AllreduceValue(ctx, c, 0, collective.NewOp(func(_, _ []int) { runtime.Goexit() }, true)))
		})
	})
	if err == nil || !strings.Contains(output, "NewOp ended its goroutine") {
		t.Errorf("got %v, and the output %q", err, output)
	}
}
