package collective_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/ranktest"
)

// messageSizes lie on both sides of every power of two, where protocols change.
func messageSizes() []int {
	sizes := []int{0, 3*large + 7}
	for size := 2; size <= large; size *= 2 {
		sizes = append(sizes, size-1, size, size+1)
	}
	return sizes
}

func TestMessagesOfEverySize(t *testing.T) {
	withAndWithoutSingleCopy(t, func(t *testing.T, allowed bool) {
		ranks(3, collective.WithSingleCopy(allowed)).OnHost(t, func(ctx context.Context, c *collective.Comm) error {
			for _, from := range []ranktest.Memory{ranktest.Heap, ranktest.Alloc} {
				for _, size := range messageSizes() {
					if err := ranktest.Ring(ctx, c, from, ranktest.Heap, elem.TypeUint8, size); err != nil {
						return err
					}
				}
				// Alloc'd memory needs no system call, so it is always copied once.
				if copied := c.Stats().Transports["shm"].SingleCopy > 0; !allowed && copied != (from == ranktest.Alloc) {
					return fmt.Errorf("after messages from %s, single copies made: %t", from, copied)
				}
			}
			return nil
		})
	})
}

func TestARankCanSendToItself(t *testing.T) {
	ranks(1).Goroutines(t, func(ctx context.Context, c *collective.Comm) (err error) {
		for _, size := range []int{0, 8, large} {
			err = errors.Join(err, ranktest.Ring(ctx, c, ranktest.Heap, ranktest.Alloc, elem.TypeInt8, size))
		}
		return err
	})
}

func TestMessagesMatchInOrderWhateverTheirSize(t *testing.T) {
	const messages = 600
	size := func(i int) int { return []int{8, 100_000, 0, 40, 5000, 9000}[i%6] }
	for _, name := range []string{"posted-first", "sent-first"} {
		t.Run(name, func(t *testing.T) {
			ranks(2).OnHost(t, func(ctx context.Context, c *collective.Comm) error {
				buffers, requests := make([][]byte, messages), make([]*collective.Request, messages)
				goesFirst := (c.Rank() == 0) == (name == "sent-first")
				if !goesFirst {
					if err := c.Barrier(ctx); err != nil {
						return err
					}
				}
				for i := range messages {
					if c.Rank() == 0 {
						requests[i] = c.Isend(collective.Slice(bytes.Repeat([]byte{byte(i)}, size(i))), 1, i%3)
					} else {
						buffers[i] = make([]byte, 100_000)
						requests[i] = c.Irecv(collective.Slice(buffers[i]), []int{0, collective.AnySource}[i%2], collective.AnyTag)
					}
				}
				if goesFirst {
					if err := c.Barrier(ctx); err != nil {
						return err
					}
				}
				if err := collective.Waitall(ctx, requests...); err != nil || c.Rank() == 0 {
					return err
				}
				for i, r := range requests {
					status, err := r.Wait(ctx)
					if err := errors.Join(err,
						equal("status", status, collective.Status{Source: 0, Tag: i % 3, Count: size(i), Bytes: size(i)}),
						equal("content", buffers[i][:size(i)], bytes.Repeat([]byte{byte(i)}, size(i))),
					); err != nil {
						return fmt.Errorf("message %d: %w", i, err)
					}
				}
				return nil
			})
		})
	}
}

func TestTagsAndSourcesSelect(t *testing.T) {
	ranks(4).OnHost(t, func(ctx context.Context, c *collective.Comm) (err error) {
		tags := []int{0, 5, collective.MaxTag}
		if c.Rank() != 0 {
			for _, tag := range tags {
				err = errors.Join(err, c.Send(ctx, collective.Slice([]int{c.Rank(), tag}), 0, tag))
			}
			return err
		}
		recv := func(source, tag int) (got [2]int) {
			status, recvErr := c.Recv(ctx, collective.Slice(got[:]), source, tag)
			err = errors.Join(err, recvErr, equal("status", status, collective.Status{Source: got[0], Tag: got[1], Count: 2, Bytes: 16}))
			return got
		}
		got := [][2]int{recv(3, collective.MaxTag), recv(2, 5), recv(2, collective.AnyTag), recv(1, collective.MaxTag)}
		got = append(got, recv(collective.AnySource, collective.MaxTag))
		return errors.Join(err, equal("messages", got, [][2]int{
			{3, collective.MaxTag}, {2, 5}, {2, 0}, {1, collective.MaxTag}, {2, collective.MaxTag},
		}))
	})
}

func TestProcNullCompletesAtOnce(t *testing.T) {
	ranks(1).Goroutines(t, func(ctx context.Context, c *collective.Comm) error {
		value := 7
		b, want := collective.Value(&value), collective.Status{Source: collective.ProcNull, Tag: collective.AnyTag}
		blocking, err := c.Recv(ctx, b, collective.ProcNull, 3)
		waited, waitErr := c.Irecv(b, collective.ProcNull, 3).Wait(ctx)
		return errors.Join(err, waitErr, equal("Recv", blocking, want), equal("Irecv", waited, want), equal("value", value, 7),
			c.Send(ctx, b, collective.ProcNull, 3), collective.Waitall(ctx, nil, c.Isend(b, collective.ProcNull, 3)))
	})
}

func TestAMessageThatDoesNotFitIsConsumed(t *testing.T) {
	test := func(memory ranktest.Memory) ranktest.Func {
		return func(ctx context.Context, c *collective.Comm) error {
			for _, count := range []int{3, large} {
				content := ranktest.Pattern(elem.TypeInt32, count, c.Rank())
				ints, err := ranktest.NewRegion(c, memory, elem.TypeInt32, content, false)
				if err != nil {
					return err
				}
				floats, err := ranktest.NewRegion(c, memory, elem.TypeFloat32, content, false)
				if err != nil {
					return err
				}
				if c.Rank() == 0 {
					err = errors.Join(c.Send(ctx, ints.Buffer, 1, 0), c.Send(ctx, ints.Buffer, 1, 0), c.Send(ctx, ints.Buffer, 1, 0))
				} else {
					status, short := c.Recv(ctx, ints.Sub(0, count-1), 0, 0)
					_, other := c.Irecv(floats.Buffer, 0, 0).Wait(ctx)
					raw := make([]byte, 4*count)
					err = errors.Join(
						ranktest.Expect(short, collective.ErrTruncated, "Recv from 0", fmt.Sprint(count, " int32"), fmt.Sprint(count-1, " int32")),
						equal("count", status.Count, count),
						ranktest.Expect(other, collective.ErrMismatch, "Irecv from 0", "int32", "float32"),
						errorOf(c.Recv(ctx, collective.Slice(raw), 0, 0)), equal("bytes", raw, ranktest.Pattern(elem.TypeInt32, count, 0)))
				}
				if err := errors.Join(err, ints.Check(content), floats.Check(content), ints.Free(), floats.Free()); err != nil {
					return err
				}
			}
			return nil
		}
	}
	ranks(2).OnHost(t, test(ranktest.Heap))
	ranks(2).OnGPU(t, test(ranktest.Device))
}

func TestNamedTypesAreElements(t *testing.T) {
	ranks(2).Goroutines(t, func(ctx context.Context, c *collective.Comm) error {
		longest, err := collective.AllreduceValue(ctx, c, time.Duration(c.Rank()+1)*time.Second, collective.Max)
		return errors.Join(err, equal("the longest", longest, 2*time.Second))
	})
}

func TestManyGoroutinesShareAComm(t *testing.T) {
	const talkers, rounds = 8, 40
	ranks(2).OnHost(t, func(ctx context.Context, c *collective.Comm) error {
		var group errgroup.Group
		for tag := range talkers {
			group.Go(func() error {
				random := rand.New(rand.NewPCG(1, uint64(tag)))
				for round := range rounds {
					size := 1 << random.IntN(18)
					if random.IntN(10) == c.Rank() {
						time.Sleep(3 * time.Millisecond) // long enough for the peer to fall asleep
					}
					got := make([]byte, size)
					sending := c.Isend(collective.Slice(ranktest.Pattern(elem.TypeUint8, size, round+c.Rank())), 1-c.Rank(), tag)
					_, err := c.Recv(ctx, collective.Slice(got), 1-c.Rank(), tag)
					if err := errors.Join(err, collective.Waitall(ctx, sending),
						equal("message", got, ranktest.Pattern(elem.TypeUint8, size, round+1-c.Rank()))); err != nil {
						return err
					}
				}
				return nil
			})
		}
		group.Go(func() error { return ranktest.Sweep(ctx, c, ranktest.Heap, 1, 1000, 100_000) })
		return group.Wait()
	})
}

func TestAMessageOrdersGoroutineRanksForTheRaceDetector(t *testing.T) {
	var shared [2]int
	ranks(2).Goroutines(t, func(ctx context.Context, c *collective.Comm) error {
		shared[c.Rank()] = 1
		if err := c.Barrier(ctx); err != nil {
			return err
		}
		if c.Rank() == 0 {
			shared[1]++
			return c.Send(ctx, nothing, 1, 0)
		}
		return errors.Join(errorOf(c.Recv(ctx, nothing, 0, 0)), equal("shared", shared, [2]int{1, 2}))
	})
}

func TestBlockingCallsDoNotAllocate(t *testing.T) {
	for _, size := range []int{8, 4096, 64 << 10} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			ranks(1).Processes(t, func(ctx context.Context, c *collective.Comm) (err error) {
				in, out := collective.Slice(make([]byte, size)), collective.Slice(make([]byte, size))
				allocations := testing.AllocsPerRun(200, func() {
					if size <= 4096 {
						err = errors.Join(err, c.Send(ctx, in, 0, 0), errorOf(c.Recv(ctx, out, 0, 0)))
					}
					err = errors.Join(err, c.Allreduce(ctx, in, out, collective.Sum), c.Barrier(ctx))
				})
				return errors.Join(err, equal("allocations", allocations, 0))
			})
		})
	}
}
