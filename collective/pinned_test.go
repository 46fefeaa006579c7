package collective_test

import (
	"context"
	"errors"
	"testing"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/gpu"
	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/ranktest"
	"github.com/gorun-hpc/gorun/internal/setup"
	"github.com/gorun-hpc/gorun/transport/host"
)

// laneBytes is what staging pins for one end of a message.
const laneBytes = 1 << 20

var staged = collective.WithGPUMode(collective.Staged)

func TestThePinnedPoolKeepsToItsCapAndShrinks(t *testing.T) {
	const limit = 4 * laneBytes
	ranks(2, staged, collective.WithPinnedBytes(limit)).OnGPUProcesses(t, func(ctx context.Context, c *collective.Comm) error {
		messages := make(chan error)
		go func() { messages <- manyInFlight(ctx, c) }()
		err := errors.Join(crossedAllreduces(ctx, c, 3, 2*large+1), <-messages, carriedBy(c, "staging"))
		peak := c.Stats().Pinned.Peak
		return errors.Join(err, equal("the peak is above 0 and within the cap", 0 < peak && peak <= limit, true),
			eventually(ctx, func() error {
				return equal("the idle pool", c.Stats().Pinned, host.PinnedStats{Peak: peak, Limit: limit})
			}),
			ranktest.Ring(ctx, c, ranktest.Device, ranktest.Device, elem.TypeUint8, large))
	})
}

// stageToSelf takes two lanes at once.
func stageToSelf(ctx context.Context, c *collective.Comm) (sendErr, recvErr error) {
	content := ranktest.Pattern(elem.TypeUint8, 100, c.Rank())
	r, err := ranktest.NewRegion(c, ranktest.Device, elem.TypeUint8, append(content[:100:100], make([]byte, 100)...), false)
	if err != nil {
		return err, err
	}
	receiving := c.Irecv(r.Sub(100, 200), c.Rank(), 0)
	sendErr = c.Send(ctx, r.Sub(0, 100), c.Rank(), 0)
	return sendErr, errors.Join(errorOf(receiving.Wait(ctx)), r.Check(append(content, content...)), r.Free())
}

func TestPinningTrimsOtherHoldersAndRetries(t *testing.T) {
	job := ranks(2, staged, func(s *setup.Setup) {
		load := s.Driver
		s.Driver = func(int) (cuda.Driver, error) { return load(0) } // one process
	})
	job.Machine.PinnedBytes = 2 * laneBytes
	job.Simulated(t, func(ctx context.Context, c *collective.Comm) (err error) {
		for turn := range 4 {
			if c.Rank() == turn%2 {
				err = errors.Join(err, errors.Join(stageToSelf(ctx, c)))
			}
			if err = errors.Join(err, c.Barrier(ctx)); c.Rank() != turn%2 {
				err = errors.Join(err, equal("pinned by the idle rank", c.Stats().Pinned.Bytes, 0))
			}
			err = errors.Join(err, c.Barrier(ctx))
		}
		return err
	})
}

func TestPinningThatFailsSaysWhoHoldsWhat(t *testing.T) {
	job := ranks(1, staged)
	job.Machine.PinnedBytes = laneBytes
	job.Simulated(t, func(ctx context.Context, c *collective.Comm) error {
		sendErr, recvErr := stageToSelf(ctx, c)
		return errors.Join(ranktest.Expect(sendErr, gpu.ErrOutOfMemory, "pinning 1MiB for staging", "staging on rank 0 has pinned 1MiB"),
			ranktest.Expect(recvErr, collective.ErrPeerFailed),
			// What needs one lane still works, and a collective makes do without a second.
			ranktest.Ring(ctx, c, ranktest.Device, ranktest.Heap, elem.TypeUint8, large), ranktest.Sweep(ctx, c, ranktest.Device, 1001))
	})
}

func TestMessagesWaitForLanesWhenNoMoreCanBePinned(t *testing.T) {
	const count, part = 20, 3001
	job := ranks(2, staged)
	job.Machine.PinnedBytes = laneBytes
	job.Simulated(t, func(ctx context.Context, c *collective.Comm) error {
		r, err := ranktest.NewRegion(c, ranktest.Device, elem.TypeUint8, ranktest.Pattern(elem.TypeUint8, count*part, c.Rank()), false)
		if err != nil {
			return err
		}
		start := []func(collective.Buffer, int, int) *collective.Request{c.Isend, c.Irecv}[c.Rank()]
		requests := make([]*collective.Request, count)
		for i := range requests {
			requests[i] = start(r.Sub(i*part, (i+1)*part), 1-c.Rank(), 0)
		}
		return errors.Join(collective.Waitall(ctx, requests...), r.Check(ranktest.Pattern(elem.TypeUint8, count*part, 0)), r.Free())
	})
}
