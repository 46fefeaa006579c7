package collective_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/ranktest"
)

// offered is a size in bytes that is just too large to be sent before it is matched.
const offered = 8<<10 + 8

// A flood is n messages from rank 0 to rank 1 at once, with the tags 0 to n-1.
type flood struct {
	n     int
	bytes int
	// early has all of them arrive before the first receive. Else all receives are posted first.
	early                  bool
	wildcards, synchronous bool
	wait                   func(context.Context, []*collective.Request) error
}

func waitForAll(ctx context.Context, reqs []*collective.Request) error {
	return collective.Waitall(ctx, reqs...)
}

func waitOneByOne(ctx context.Context, reqs []*collective.Request) error {
	for range reqs {
		if i, _, err := collective.Waitany(ctx, reqs); err != nil || i < 0 {
			return fmt.Errorf("got the index %d and the error %w", i, err)
		}
	}
	return nil
}

func waitOnChannels(ctx context.Context, reqs []*collective.Request) error {
	for _, r := range reqs {
		r.Done()
	}
	for _, r := range reqs {
		if err := await(ctx, r.Done()); err != nil {
			return err
		}
	}
	return collective.Waitall(ctx, reqs...)
}

// run receives the messages in reverse order. Their buffers are windows on one array, which
// overlap so that a flood needs little memory. So only the statuses are checked.
func (f flood) run(ctx context.Context, c *collective.Comm) (err error) {
	array, reqs := collective.Slice(make([]byte, f.bytes+8*f.n)), make([]*collective.Request, f.n)
	window := func(tag int) collective.Buffer { return array.Sub(8*tag, 8*tag+f.bytes) }
	if f.early == (c.Rank() == 1) {
		err = errorOf(c.Recv(ctx, nothing, 1-c.Rank(), f.n))
	}
	for i := range reqs {
		switch tag := f.n - 1 - i; {
		case c.Rank() == 0 && f.synchronous:
			reqs[i] = c.Issend(window(i), 1, i)
		case c.Rank() == 0:
			reqs[i] = c.Isend(window(i), 1, i)
		case f.wildcards && tag == 0: // the only message that the others leave
			reqs[i] = c.Irecv(window(tag), collective.AnySource, collective.AnyTag)
		case f.wildcards && tag%3 == 0:
			reqs[i] = c.Irecv(window(tag), collective.AnySource, tag)
		default:
			reqs[i] = c.Irecv(window(tag), 0, tag)
		}
	}
	if f.early == (c.Rank() == 0) {
		err = c.Send(ctx, nothing, 1-c.Rank(), f.n)
	}
	kept := slices.Clone(reqs)
	if err = errors.Join(err, f.wait(ctx, reqs)); err != nil || c.Rank() == 0 {
		return err
	}
	for i, r := range kept {
		if status, err := r.Wait(ctx); err != nil || status.Tag != f.n-1-i || status.Bytes != f.bytes {
			return errors.Join(err, fmt.Errorf("receive %d has the status %+v", i, status))
		}
	}
	return nil
}

// cancelMany starts n requests that nothing matches, and cancels the last one first.
func cancelMany(n int, start func(c *collective.Comm, tag int) *collective.Request) ranktest.Func {
	return func(ctx context.Context, c *collective.Comm) error {
		if c.Rank() == 1 {
			return errors.Join(c.Send(ctx, nothing, 0, n), c.Barrier(ctx))
		}
		reqs := make([]*collective.Request, n)
		for tag := range reqs {
			reqs[tag] = start(c, tag)
		}
		err := errorOf(c.Recv(ctx, nothing, 1, n))
		for _, r := range slices.Backward(reqs) {
			r.Cancel()
		}
		for _, r := range reqs {
			if _, err := r.Wait(ctx); !errors.Is(err, context.Canceled) {
				return ranktest.Expect(err, context.Canceled)
			}
		}
		return errors.Join(err, c.Barrier(ctx))
	}
}

type longQueue struct {
	name    string
	run     ranktest.Func
	options []collective.Option
}

func longQueues(n int) []longQueue {
	big := collective.Slice(make([]byte, offered))
	return []longQueue{
		{name: "posted", run: flood{n: n, bytes: 8, wait: waitForAll}.run},
		{name: "posted-wildcards", run: flood{n: n, bytes: 8, wildcards: true, wait: waitForAll}.run},
		{name: "unexpected", run: flood{n: n, bytes: 8, early: true, wait: waitForAll}.run},
		{name: "unexpected-wildcards", run: flood{n: n, bytes: 8, early: true, wildcards: true, wait: waitForAll}.run},
		{name: "synchronous", run: flood{n: n, bytes: 8, early: true, synchronous: true, wait: waitForAll}.run},
		{name: "posted-offers", run: flood{n: n, bytes: offered, wait: waitForAll}.run},
		{name: "unexpected-offers", run: flood{n: n, bytes: offered, early: true, wait: waitForAll}.run},
		{name: "streamed-offers", run: flood{n: n, bytes: offered, early: true, wait: waitForAll}.run,
			options: []collective.Option{collective.WithSingleCopy(false)}},
		{name: "waitany", run: flood{n: n, bytes: 8, wait: waitOneByOne}.run},
		{name: "done", run: flood{n: n, bytes: 8, wait: waitOnChannels}.run},
		{name: "cancelled-receives", run: cancelMany(n, func(c *collective.Comm, tag int) *collective.Request { return c.Irecv(nothing, 1, tag) })},
		{name: "cancelled-offers", run: cancelMany(n, func(c *collective.Comm, tag int) *collective.Request { return c.Isend(big, 1, tag) })},
	}
}

// An operation is a whole job of two ranks, with 100,000 requests on each.
func BenchmarkLongQueues(b *testing.B) {
	for _, queue := range longQueues(100_000) {
		b.Run(queue.name, func(b *testing.B) {
			for b.Loop() {
				if err := collective.Run(b.Context(), 2, queue.run, queue.options...); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func TestLongQueuesMatchInReverse(t *testing.T) {
	for _, queue := range longQueues(1100) {
		t.Run(queue.name, func(t *testing.T) { ranks(2, queue.options...).Goroutines(t, queue.run) })
	}
}

// More messages are matched at once than may move at once.
func TestAFloodOfMessagesArrivesWhole(t *testing.T) {
	const n = 300
	test := func(from, to ranktest.Memory, size int) ranktest.Func {
		return func(ctx context.Context, c *collective.Comm) error {
			content := ranktest.Pattern(elem.TypeUint8, n*size, 0)
			region, err := ranktest.NewRegion(c, []ranktest.Memory{from, to}[c.Rank()], elem.TypeUint8, ranktest.Pattern(elem.TypeUint8, n*size, c.Rank()), false)
			if err != nil {
				return err
			}
			reqs := make([]*collective.Request, n)
			if c.Rank() == 0 {
				for i := range reqs {
					reqs[i] = c.Isend(region.Sub(i*size, (i+1)*size), 1, i)
				}
			} else {
				err = errorOf(c.Probe(ctx, 0, n-1))
				for i := range slices.Backward(reqs) {
					reqs[i] = c.Irecv(region.Sub(i*size, (i+1)*size), 0, i)
				}
			}
			return errors.Join(err, collective.Waitall(ctx, reqs...), region.Check(content), region.Free())
		}
	}
	withAndWithoutSingleCopy(t, func(t *testing.T, allowed bool) {
		ranks(2, collective.WithSingleCopy(allowed)).Goroutines(t, test(ranktest.Heap, ranktest.Heap, offered))
	})
	t.Run("host-to-device", func(t *testing.T) { ranks(2).Simulated(t, test(ranktest.Heap, ranktest.Device, 16)) })
	inBothModes(t, func(t *testing.T, mode collective.Option) {
		ranks(2, mode).OnGPUProcesses(t, test(ranktest.Device, ranktest.Device, 16))
	})
}
