package transporttest

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/ranktest"
	"github.com/gorun-hpc/gorun/internal/setup"
	"github.com/gorun-hpc/gorun/transport"
)

// library tests a subject as the preferred transport of real Comms.
type library struct {
	Subject
	name string
}

func (l library) run(t *testing.T, fn ranktest.Func) {
	// In staged mode no built-in transport gets to a device buffer ahead of a Stager.
	job := ranktest.Job{Ranks: 3, Options: []collective.Option{
		collective.WithTransport(l.Factory), collective.WithGPUMode(collective.Staged),
	}}
	if l.Network {
		job.Options = append(job.Options, func(s *setup.Setup) { s.PretendMachines = job.Ranks })
	}
	if l.Device {
		job.OnGPU(t, fn)
	} else {
		job.OnHost(t, fn)
	}
}

func (l library) memory() ranktest.Memory {
	if l.Device {
		return ranktest.Device
	}
	return ranktest.Heap
}

func (l library) messages(ctx context.Context, c *collective.Comm) error {
	for _, count := range []int{0, 1, 33, 4 << 10, 8<<10 + 1, 100_003, 2<<20 + 5} {
		if err := ranktest.Ring(ctx, c, l.memory(), l.memory(), elem.TypeUint8, count); err != nil {
			return err
		}
	}
	if traffic := c.Stats().Transports[l.name]; traffic.Sent == 0 || traffic.Received == 0 {
		return fmt.Errorf("%s carried no messages: %+v", l.name, traffic)
	}
	return nil
}

func (l library) collectives(ctx context.Context, c *collective.Comm) error {
	if err := ranktest.Sweep(ctx, c, l.memory(), 0, 1, 11, 3000, 300_001); err != nil {
		return err
	}
	return l.ranCollectives(c)
}

// groups runs collectives on two Comms at once, one of which leaves a rank out and
// numbers the rest in reverse. They are closed and made again, which reuses their IDs.
func (l library) groups(ctx context.Context, c *collective.Comm) error {
	for range 2 {
		twin, dupErr := c.Dup(ctx)
		part, splitErr := c.Split(ctx, min(c.Rank()-1, 0), -c.Rank())
		if err := errors.Join(dupErr, splitErr); err != nil {
			return err
		}
		var both errgroup.Group
		for _, comm := range []*collective.Comm{twin, part} {
			if comm != nil {
				both.Go(func() error { return errors.Join(ranktest.Sweep(ctx, comm, l.memory(), 20_001), comm.Close()) })
			}
		}
		if err := both.Wait(); err != nil {
			return err
		}
	}
	return l.ranCollectives(c)
}

func (l library) ranCollectives(c *collective.Comm) error {
	if c.Stats().Transports[l.name].Collective == 0 {
		return fmt.Errorf("%s ran no collective", l.name)
	}
	return nil
}

// mismatch has the last rank disagree, and checks that nothing is written and
// that the next collective works.
func (l library) mismatch(ctx context.Context, c *collective.Comm) error {
	for _, count := range []int{2, 200_000} {
		content := ranktest.Pattern(elem.TypeFloat32, count, c.Rank())
		b, err := ranktest.NewRegion(c, l.memory(), elem.TypeFloat32, content, false)
		if err != nil {
			return err
		}
		for _, odd := range []func() error{
			func() error { return c.Allreduce(ctx, b.Sub(0, count/2), b.Sub(0, count/2), collective.Sum) },
			func() error { return c.Allreduce(ctx, b.Buffer, b.Buffer, collective.Max) },
			func() error { return c.Broadcast(ctx, b.Buffer, 0) },
			func() error { return c.Barrier(ctx) },
		} {
			if c.Rank() == c.Size()-1 {
				err = odd()
			} else {
				err = c.Allreduce(ctx, b.Buffer, b.Buffer, collective.Sum)
			}
			if err := errors.Join(ranktest.Expect(err, collective.ErrMismatch), b.Check(content)); err != nil {
				return err
			}
		}
		if err := errors.Join(b.Free(), ranktest.Sweep(ctx, c, l.memory(), 100)); err != nil {
			return err
		}
	}
	return nil
}

// abandoned has rank 0 give up on a collective that the last rank never calls.
func (l library) abandoned(ctx context.Context, c *collective.Comm) error {
	content := ranktest.Pattern(elem.TypeFloat32, 200_000, c.Rank())
	b, err := ranktest.NewRegion(c, l.memory(), elem.TypeFloat32, content, false)
	if err != nil {
		return err
	}
	switch c.Rank() {
	case 0:
		brief, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
		defer cancel()
		err = c.Allreduce(brief, b.Buffer, b.Buffer, collective.Sum)
	case c.Size() - 1:
		_, err = c.Recv(ctx, collective.Buffer{}, 0, 0)
	default:
		err = c.Allreduce(ctx, b.Buffer, b.Buffer, collective.Sum)
	}
	return errors.Join(ranktest.Expect(err, collective.ErrRevoked, "deadline"), b.Check(content), b.Free())
}

// interrupted has the root cancel while gathers are in full flow, and checks
// that nothing writes to its buffer once it has it back.
func (l library) interrupted(ctx context.Context, c *collective.Comm) error {
	const size = 6 << 20
	root := c.Size() - 1
	send, err := ranktest.NewRegion(c, l.memory(), elem.TypeUint8, ranktest.Pattern(elem.TypeUint8, size, 1), true)
	if err != nil {
		return err
	}
	var poison []byte
	if c.Rank() == root {
		poison = make([]byte, size*c.Size())
	}
	recv, err := ranktest.NewRegion(c, l.memory(), elem.TypeUint8, poison, true)
	if err != nil {
		return err
	}
	mine := send.Buffer
	if c.Rank() == root {
		mine = recv.Sub(root*size, (root+1)*size) // in place, so that the root only waits
	}
	// The cause is a mismatch, as after an earlier failure in an errgroup, and
	// must not be taken for this call's own.
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	for round := 0; err == nil; round++ {
		if round == 2 && c.Rank() == root {
			time.AfterFunc(200*time.Microsecond, func() { cancel(new(transport.MismatchError)) })
		}
		err = c.Gather(ctx, mine, recv.Buffer, root)
	}
	if err := errors.Join(ranktest.Expect(err, collective.ErrRevoked), recv.Write(poison), l.ranCollectives(c)); err != nil {
		return err
	}
	time.Sleep(50 * time.Millisecond) // for a stray write to land
	return errors.Join(recv.Check(poison), send.Free(), recv.Free())
}
