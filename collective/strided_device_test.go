package collective_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/ranktest"
	"github.com/gorun-hpc/gorun/transport"
	"github.com/gorun-hpc/gorun/transport/cudaipc"
	"github.com/gorun-hpc/gorun/transport/host"
)

func TestStridedDeviceMessages(t *testing.T) {
	const slot, chunk = smallBounce / 8, 512 << 10
	for _, path := range []struct {
		name, carrier string
		job           ranktest.Job
		sizes         []int
		bounces       bool
	}{
		{"mapped", "cudaipc", ranks(2), []int{1, 36, 4002, 200_000}, false},
		{"bounced", "cudaipc", bouncing(2, collective.WithPretendGPUPerRank(true)), []int{3, slot, slot + 4, 4*slot + 8}, true},
		{"staged", "staging", ranks(2, collective.WithGPUMode(collective.Staged)), []int{3, 4000, chunk, chunk + 2, 2*chunk + 8}, false},
	} {
		t.Run(path.name, func(t *testing.T) {
			path.job.OnGPUProcesses(t, func(ctx context.Context, c *collective.Comm) error {
				return errors.Join(stridedRings(ctx, c, ranktest.Device, ranktest.Device, path.sizes...),
					carriedBy(c, path.carrier), equal("bounced", c.Stats().IPCCache.Bounces > 0, path.bounces))
			})
		})
	}
}

func TestStridedMessagesBetweenHostAndDevice(t *testing.T) {
	ranks(2).OnGPUProcesses(t, func(ctx context.Context, c *collective.Comm) error {
		sizes := []int{0, 5, 8 << 10, 8<<10 + 4, 512<<10 + 8}
		return errors.Join(stridedRings(ctx, c, ranktest.Heap, ranktest.Device, sizes...),
			stridedRings(ctx, c, ranktest.Device, ranktest.Heap, sizes...))
	})
}

// The end that would copy cannot map the other's buffer, and orders it to.
func TestStridedMessagesWithoutAHandle(t *testing.T) {
	ranks(2).OnGPUProcesses(t, func(ctx context.Context, c *collective.Comm) (err error) {
		for _, foreign := range ranktest.Foreign {
			for rank := range c.Size() {
				memory := ranktest.Device
				if c.Rank() == rank {
					memory = foreign
				}
				err = errors.Join(err, stridedRings(ctx, c, memory, memory, 1004))
			}
		}
		return errors.Join(err, carriedBy(c, "cudaipc"), equal("bounces", c.Stats().IPCCache.Bounces, 0))
	})
}

func TestTheWholeSpanOfADeviceBufferIsChecked(t *testing.T) {
	ranks(1).Simulated(t, func(ctx context.Context, c *collective.Comm) error {
		d, err := c.GPU()
		if err != nil {
			return err
		}
		p, err := d.Alloc(1000)
		if err != nil {
			return err
		}
		beyond := collective.Device[byte](p, 1001).Strided(2, 1, 1000)
		return errors.Join(ranktest.Expect(c.Send(ctx, beyond, 0, 0), collective.ErrInvalid, "1001 bytes do not fit"),
			ranktest.Expect(c.Broadcast(ctx, beyond, 0), collective.ErrInvalid, "1001 bytes do not fit"), d.Free(p))
	})
}

func TestCancelledStridedMessages(t *testing.T) {
	for _, memory := range []ranktest.Memory{ranktest.Heap, ranktest.Device} {
		ranks(2).Simulated(t, func(ctx context.Context, c *collective.Comm) error {
			end, peer := stridedEnd{memory, true}, 1-c.Rank()
			content := ranktest.Pattern(elem.TypeUint8, 300_000, c.Rank())
			r, err := end.region(c, rand.New(rand.NewPCG(4, uint64(c.Rank()))), elem.TypeUint8, content)
			if err != nil {
				return err
			}
			err = errors.Join(ranktest.Expect(c.Send(briefly(ctx), r.Buffer, peer, 1), context.DeadlineExceeded),
				ranktest.Expect(errorOf(c.Recv(briefly(ctx), r.Buffer, peer, 2)), context.DeadlineExceeded), r.Check(content))
			return errors.Join(err, r.Free(), stridedRing(ctx, c, end, end, elem.TypeUint8, 20_000))
		})
	}
}

// A plainOnly is a Mover, an Offload and a Stager that knows nothing of gaps.
type plainOnly struct {
	transport.Transport
	transport.Listener
	mover   transport.Mover
	staging *host.Staging
	misused bool
}

func newPlainOnly(ctx context.Context, env transport.Env) (*plainOnly, error) {
	mover, moverErr := cudaipc.New(cudaipc.Options{BounceBytes: smallBounce})(ctx, env)
	staging, stagingErr := host.NewStaging(host.MinPinnedBytes)(ctx, env)
	if err := errors.Join(moverErr, stagingErr); err != nil {
		return nil, err
	}
	return &plainOnly{Transport: mover, Listener: mover.(transport.Listener), mover: mover.(transport.Mover), staging: staging.(*host.Staging)}, nil
}

func (p *plainOnly) Name() string { return "plain" }

func (p *plainOnly) Close() error { return errors.Join(p.Transport.Close(), p.staging.Close()) }

func (p *plainOnly) given(b transport.Buffer) transport.Buffer {
	p.misused = p.misused || b.Strided()
	return b
}

func (p *plainOnly) Describe(d transport.Descriptor, peer int, b transport.Buffer) (transport.Descriptor, bool) {
	return p.mover.Describe(d, peer, p.given(b))
}

func (p *plainOnly) Pulls(peer int, remote transport.Descriptor) bool {
	return p.mover.Pulls(peer, remote)
}

func (p *plainOnly) Move(m transport.Move) transport.Task {
	p.given(m.Local)
	return p.mover.Move(m)
}

func (p *plainOnly) Source(b transport.Buffer) (transport.Source, error) {
	return p.staging.Source(p.given(b))
}

func (p *plainOnly) Sink(b transport.Buffer) (transport.Sink, error) {
	return p.staging.Sink(p.given(b))
}

func (p *plainOnly) Start(call *transport.Call) transport.Task {
	p.misused = p.misused || call.Strided || call.Send.Strided() || call.Recv.Strided()
	return p.staging.Start(call)
}

func TestOnlyPackersAreGivenStridedBuffers(t *testing.T) {
	var added [2]*plainOnly
	job := ranks(2, collective.WithTransport(func(ctx context.Context, env transport.Env) (_ transport.Transport, err error) {
		added[env.Rank()], err = newPlainOnly(ctx, env)
		return added[env.Rank()], err
	}))
	job.Simulated(t, func(ctx context.Context, c *collective.Comm) error {
		err := errors.Join(stridedRings(ctx, c, ranktest.Device, ranktest.Device, 1000), stridedRings(ctx, c, ranktest.Heap, ranktest.Device, 1000),
			stridedSweep(ctx, c, ranktest.Device, 50))
		if used := c.Stats().Transports["plain"]; used.Sent == 0 || used.Received == 0 {
			err = errors.Join(err, fmt.Errorf("the added transport got no plain buffers either: %+v", used))
		}
		return err
	})
	if added[0].misused || added[1].misused {
		t.Error("a transport that is no Packer was given a strided buffer")
	}
}
