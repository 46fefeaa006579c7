package nccl

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/gorun-hpc/gorun/gpu"
	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/nccl"
	"github.com/gorun-hpc/gorun/transport"
)

// placeBytes is the size of a member's ballot in locate: its GPU and its process.
const placeBytes = len(gpu.UUID{}) + 8

// locate exchanges the members' places.
func locate(c *collective) (task transport.Task) {
	device := c.transport.device
	uuid := device.UUID()
	task, c.ballots = exchange(c.call, binary.LittleEndian.AppendUint64(uuid[:], uint64(device.Process())))
	return task
}

// compare declines for good if two members have the same GPU.
func compare(c *collective) transport.Task {
	t, users, housemates := c.transport, map[gpu.UUID]int{}, 0
	for rank := range c.call.Group.Size() {
		place := c.ballots[rank*placeBytes:]
		id := gpu.UUID(place)
		if first, shared := users[id]; shared && !t.options.PretendGPUPerRank {
			c.decline(lasting, fmt.Sprintf("ranks %d and %d share %v, and NCCL needs a GPU for each rank", first, rank, id))
			return nil
		}
		users[id] = rank
		if cuda.ProcessID(binary.LittleEndian.Uint64(place[len(id):])) == t.device.Process() {
			housemates++
		}
	}
	c.group.apart, c.group.sharesProcess = true, housemates > 1
	return nil
}

// closedToPeers reports whether b is pool or VMM memory, which enabling peer
// access does not open to another GPU.
func (t *Transport) closedToPeers(b transport.Buffer) bool {
	a, found, _ := t.device.Driver().Lookup(cuda.Ptr(b.Device())) // the launch meets a broken driver too
	return found && a.Context == 0
}

// enter takes the slot, or objects.
func enter(c *collective) transport.Task {
	t, call, comm := c.transport, c.call, c.group.communicator
	switch {
	case t.options.Communicators <= 0:
		c.mine = objection{weight: lasting, reason: "--nccl-comms is 0"}
	case comm != nil && comm.failure() != nil:
		c.objectTo(comm.failure())
	case call.Kind == transport.Alltoall && call.Send == call.Recv:
		c.mine = objection{weight: passing, reason: "NCCL has no Alltoall in place"}
	case c.group.sharesProcess && (t.closedToPeers(call.Send) || t.closedToPeers(call.Recv)):
		c.mine = objection{weight: passing, reason: "between ranks of one process, NCCL would reach into pool or VMM memory from another GPU"}
	case comm == nil && t.registry.full():
		c.mine = objection{weight: passing, reason: fmt.Sprintf(
			"the limit of %d NCCL communicators is reached: close a Comm, or raise --nccl-comms", t.options.Communicators)}
	case t.slot != nil:
		c.mine = objection{weight: passing, reason: "NCCL is busy with a collective of another Comm"}
	default:
		t.slot = c
	}
	return nil
}

// objectTo takes the cause of the communicator's end.
func (c *collective) objectTo(failure error) {
	c.mine = objection{weight: lasting, reason: failure.Error()}
	if errors.Is(failure, errTold) {
		c.mine.weight = hearsay
	}
}

// agree votes. After the first vote every member is in the call and has its slot;
// after the last, no kernel needs this rank any more.
func agree(c *collective) transport.Task {
	c.vote.begin(c.call, c.mine)
	return &c.vote
}

// load opens the library.
func load(c *collective) transport.Task {
	c.group.communicator = newCommunicator(c.transport, c.call.Group)
	return c.delegate(c.group.communicator.load)
}

// name has member 0 make an ID. That waits until all have the library, since an
// ID keeps a thread and a socket until all have used it.
func name(c *collective) transport.Task { return c.delegate(c.group.communicator.name) }

// introduce exchanges that ID, and the serials of the members' ends.
func introduce(c *collective) (task transport.Task) {
	comm := c.group.communicator
	task, c.ballots = exchange(c.call, binary.LittleEndian.AppendUint64(comm.id[:], uint64(comm.serial)))
	return task
}

// join has NCCL make the communicator.
func join(c *collective) transport.Task {
	comm, ballots := c.group.communicator, c.ballots
	size := len(ballots) / c.call.Group.Size()
	return c.delegate(func() error {
		comm.id = nccl.ID(ballots)
		for ballot := range slices.Chunk(ballots, size) {
			comm.serials = append(comm.serials, serial(binary.LittleEndian.Uint64(ballot[len(comm.id):])))
		}
		return comm.join()
	})
}

// launch queues the kernel.
func launch(c *collective) transport.Task {
	comm := c.group.communicator
	after, list := c.call.After, operations(c.call, comm.library.Version())
	c.call.Group.Expose() // between ranks of one process, NCCL writes straight to a peer's buffer
	c.launched = true
	return c.delegate(func() error { return comm.launch(after, list) })
}

// await waits for the kernel.
func await(c *collective) transport.Task {
	if c.mine.weight != none {
		return nil
	}
	c.queued = true
	return (*flight)(c)
}

// outlive waits until the communicator is gone, if this rank has given it up.
func outlive(c *collective) transport.Task {
	if c.mine.weight == none && c.outcome == nil {
		return nil
	}
	return (*departure)(c.group.communicator)
}

// drain then waits for the stream: among ranks of one process, only the last to
// abort waits for the kernels. It comes before the last vote, in which a member of
// a revoked group says that it has let go of the others' buffers.
func drain(c *collective) transport.Task {
	if c.mine.weight == none {
		return nil
	}
	return (*drainage)(c.transport)
}

// sound reports whether the communicator still works, and objects if not. It
// drops the communicator of a group that has been given up.
func (c *collective) sound() bool {
	comm := c.group.communicator
	if err := c.call.Group.Err(); err != nil {
		comm.drop(err)
	}
	failure := comm.failure()
	if failure != nil {
		c.objectTo(failure)
	}
	return failure == nil
}

// An errand is the task of waiting for the communicator's goroutine.
type errand collective

func (c *collective) delegate(f func() error) transport.Task {
	c.group.communicator.start(f)
	return (*errand)(c)
}

func (e *errand) Poll() (transport.State, error) {
	comm := e.group.communicator
	switch {
	case !(*collective)(e).sound():
		return (*departure)(comm).Poll() // until then the errand may use the call's events
	case comm.busy.Load():
		return transport.Waiting, nil
	default:
		return transport.Done, nil
	}
}

// A flight is the task of waiting for a kernel.
type flight collective

func (f *flight) Poll() (transport.State, error) {
	done, err := f.group.communicator.landed()
	if err != nil {
		f.group.communicator.drop(err)
	}
	// In this order, since a kernel also ends when it is aborted.
	if (*collective)(f).sound() && !done {
		return transport.Busy, nil
	}
	return transport.Done, nil
}

// A drainage is the task of waiting until the stream is idle, or broken.
type drainage Transport

func (d *drainage) Poll() (transport.State, error) {
	if idle, err := d.device.Driver().StreamIdle(d.device.Context(), d.stream); !idle && err == nil {
		return transport.Busy, nil
	}
	return transport.Done, nil
}
