// Package nccl runs collectives on device buffers in NVIDIA's NCCL, when each
// rank has a GPU of its own. The library is opened on first use.
//
// NCCL's kernels spin until their peers arrive, and it needs one order of launches
// across all communicators of a device, which programs do not promise. So the
// ranks vote before each launch (collective.go), and one group at a time holds a
// rank's slot. A rank that objects makes all of them decline.
package nccl

import (
	"context"
	"errors"
	"sync"

	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/transport"
)

// Options configures [New].
type Options struct {
	// Communicators is how many a rank may have at once. With 0, NCCL is not loaded.
	Communicators int
	// PretendGPUPerRank treats ranks that share a GPU as if each had its own, which NCCL
	// has to be told too. All ranks must agree.
	PretendGPUPerRank bool
	// Insist has a group of one rank use NCCL, which otherwise is not worth a
	// communicator. All ranks must agree.
	Insist bool
	// Reproducible declines the reductions whose bits depend on the order in which NCCL
	// combines the ranks: those of floats and complex numbers. All ranks must agree.
	Reproducible bool
	// OneMachine declines groups that span machines, between which NCCL does not encrypt.
	// All ranks must agree.
	OneMachine bool
}

// Transport is an Offload for device buffers. It leaves the driver alone until it
// is given one.
type Transport struct {
	env     transport.Env
	options Options

	// Only methods that the engine calls use these.
	groups   map[transport.Group]*group
	refusals map[reduction]transport.Task
	slot     *collective // the one that may use the stream, and make a communicator

	// Set once by open, before there is a communicator.
	device *cuda.Device
	stream cuda.Stream
	event  cuda.Event // follows the slot's launch

	registry registry
	routines sync.WaitGroup
}

// A group is what is kept for a transport.Group. Its members agree on all but sharesProcess.
type group struct {
	apart         bool           // the members are known to have a GPU each
	sharesProcess bool           // another member is a goroutine of this process
	refusal       transport.Task // declines every call from now on
	communicator  *communicator
}

var (
	_ transport.Follower = (*Transport)(nil)
	_ transport.Keeper   = (*Transport)(nil)
	_ transport.Listener = (*Transport)(nil)
)

// New returns the transport's factory.
func New(options Options) transport.Factory {
	return func(_ context.Context, env transport.Env) (transport.Transport, error) {
		t := &Transport{env: env, options: options, groups: map[transport.Group]*group{}, refusals: map[reduction]transport.Task{}}
		t.registry.init(env.Rank(), options.Communicators)
		return t, nil
	}
}

// Name returns "nccl".
func (t *Transport) Name() string { return "nccl" }

// FollowsEvents implements transport.Follower.
func (t *Transport) FollowsEvents() {}

// Start implements transport.Offload.
func (t *Transport) Start(call *transport.Call) transport.Task {
	if !call.Device {
		return nil
	}
	g := t.groups[call.Group]
	if g == nil {
		g = new(group)
		if call.Group.Size() == 1 && !t.options.Insist {
			g.refusal = transport.Ended(decline("a single rank has no use for NCCL"))
		}
		if call.Group.Machines() > 1 && t.options.OneMachine {
			g.refusal = transport.Ended(decline("--encrypt is set, and NCCL does not encrypt what passes between machines"))
		}
		t.groups[call.Group] = g
	}
	refusal := g.refusal
	if refusal == nil && call.Kind.Reduces() {
		refusal = t.refusalOf(call)
	}
	if refusal != nil {
		t.registry.fallbacks.Add(1)
		return refusal
	}
	if err := t.open(); err != nil {
		return transport.Ended(err)
	}
	return newCollective(t, g, call)
}

func (t *Transport) open() error {
	if t.device != nil {
		return nil
	}
	gpu, err := t.env.GPU()
	if err != nil {
		return err
	}
	device := (*cuda.Device)(gpu)
	driver, context := device.Driver(), device.Context()
	if t.stream, err = driver.NewStream(context); err != nil {
		return err
	}
	if t.event, err = driver.NewEvent(context); err != nil {
		return errors.Join(err, driver.DestroyStream(context, t.stream))
	}
	t.device = device
	device.AddHolder(&t.registry)
	return nil
}

// Leave implements transport.Keeper. Its task ends once the memory of the group's
// communicator is back.
func (t *Transport) Leave(members transport.Group) transport.Task {
	g := t.groups[members]
	delete(t.groups, members)
	if g == nil || g.communicator == nil {
		return nil
	}
	g.communicator.drop(errClosed)
	return (*departure)(g.communicator)
}

// Close releases every communicator. The other ranks release their ends as soon
// as they hear of it, whatever their programs are doing.
func (t *Transport) Close() error {
	t.registry.each(func(c *communicator) { c.drop(errClosed) })
	t.routines.Wait()
	if t.device == nil {
		return nil
	}
	t.device.RemoveHolder(&t.registry)
	driver, context := t.device.Driver(), t.device.Context()
	return errors.Join(t.registry.abortErr, driver.DestroyEvent(context, t.event), driver.DestroyStream(context, t.stream))
}
