// Package ucx carries data between machines with UCX, which it opens at run time.
// It needs UCX 1.16 or later.
//
// Frames are active messages. UCX neither keeps those in order nor holds their
// sender back, so each has a serial number, and each peer a window. A large buffer
// is registered for the time of one rendezvous, straight from or to the peer's.
//
// Every message carries a proof that only the job's members can make, and one
// without it is dropped. UCX itself admits anybody: its own protocols answer
// whoever can reach its ports, and nothing is encrypted.
package ucx

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gorun-hpc/gorun/internal/auth"
	"github.com/gorun-hpc/gorun/internal/errs"
	"github.com/gorun-hpc/gorun/internal/reach"
	"github.com/gorun-hpc/gorun/internal/ucx"
	"github.com/gorun-hpc/gorun/transport"
)

// Options configures the transport. All ranks must have the same Secret, and
// either all or none an Otherwise.
type Options struct {
	// Secret is what a peer must know for its messages to count.
	Secret []byte
	// Interfaces keeps UCX to the network interfaces with these names or in these
	// subnets, and to the RDMA ports behind them. Nil leaves that to UCX_NET_DEVICES.
	Interfaces []string
	// CUDA lets the Mover take device buffers.
	CUDA bool
	// Otherwise, if set, makes the transport that all ranks get instead, unless
	// each has an active RDMA port and can start UCX. Device buffers are then left
	// to staging unless the kernel lets RDMA adapters reach the GPU's memory.
	Otherwise transport.Factory

	sysfs string // stands for /sys in tests
}

// Transport is a Link to the ranks on other machines, and a Mover for them.
type Transport struct {
	env       transport.Env
	key       auth.Key
	withCUDA  bool
	addresses [][]byte      // of the workers, by rank
	died      []atomic.Bool // by rank

	// mu is shared by the engine and the pump. It guards the worker and all that follows.
	mu        sync.Mutex
	worker    ucx.Worker
	peers     []*peer // by rank; nil before the first message either way
	ready     []*peer // those that Poll has something to say about
	transfers map[ucx.Token]*transfer
	serial    ucx.Token // of the last transfer
	armed     bool
	closing   bool

	pump
}

// New returns the factory of the transport. In a job on one machine it does not load UCX.
// If all ranks share one network, as those of pretended machines do, it keeps to loopback.
func New(o Options) transport.Factory {
	return func(ctx context.Context, env transport.Env) (transport.Transport, error) {
		switch spread := spansMachines(env); {
		case !spread && o.Otherwise == nil:
			return unneeded{}, nil
		case !spread:
			return o.Otherwise(ctx, env)
		}
		t, err := start(ctx, env, o)
		if _, is := errors.AsType[*unableError](err); is && o.Otherwise != nil {
			return o.Otherwise(ctx, env)
		}
		if err != nil {
			return nil, fmt.Errorf("ucx: %w", err)
		}
		return t, nil
	}
}

func spansMachines(env transport.Env) bool {
	for rank := range env.Size() {
		if env.Machine(rank) != env.Machine(0) {
			return true
		}
	}
	return false
}

// unneeded plays no role.
type unneeded struct{}

func (unneeded) Name() string { return "ucx" }
func (unneeded) Close() error { return nil }

func start(ctx context.Context, env transport.Env, o Options) (*Transport, error) {
	if len(o.Secret) == 0 {
		return nil, errs.Invalidf("there is no secret")
	}
	mine, err := reach.ThisStack()
	stacks, err := agree(ctx, env, mine[:], err)
	if err != nil {
		return nil, err
	}
	pretended := !slices.ContainsFunc(stacks, func(s []byte) bool { return !slices.Equal(s, mine[:]) })
	hardware := sysfs(cmp.Or(o.sysfs, "/sys"))
	devices, err := hardware.devices(reach.Scope{Interfaces: o.Interfaces, Loopback: pretended})
	if err == nil && o.Otherwise != nil && len(hardware.activePorts(devices)) == 0 {
		err = errors.New("it has no active RDMA port")
	}
	// Nobody loads UCX in vain.
	if _, err := agree(ctx, env, nil, err); err != nil {
		return nil, err
	}

	t := &Transport{
		env: env, key: auth.NewKey(o.Secret), withCUDA: o.CUDA && (o.Otherwise == nil || hardware.hasGPUDirect()),
		died: make([]atomic.Bool, env.Size()), peers: make([]*peer, env.Size()), transfers: map[ucx.Token]*transfer{},
	}
	address, err := t.open(devices)
	opened := err == nil
	if t.addresses, err = agree(ctx, env, address, err); err != nil {
		if opened {
			err = errors.Join(err, t.release())
		}
		return nil, err
	}
	t.startPump()
	return t, nil
}

func (t *Transport) open(devices []string) (address []byte, err error) {
	t.worker, err = ucx.Open(ucx.Options{Peers: t.env.Size(), MaxPayload: payloadBytes, Devices: devices, CUDA: t.withCUDA})
	if err != nil {
		return nil, err
	}
	if t.bell, err = newBell(t.worker.Descriptor()); err != nil {
		t.worker.Close()
		return nil, err
	}
	return t.worker.Address(), nil
}

func (t *Transport) release() error {
	defer t.worker.Close()
	return t.bell.close()
}

// An unableError is the same on all ranks.
type unableError struct {
	rank int
	why  string
}

func (e *unableError) Error() string { return fmt.Sprintf("rank %d cannot use it: %s", e.rank, e.why) }

// agree returns what every rank passed, or the failure of the first that had one.
func agree(ctx context.Context, env transport.Env, mine []byte, failure error) ([][]byte, error) {
	const able, unable = 0, 1
	said := append([]byte{able}, mine...)
	if failure != nil {
		said = append([]byte{unable}, failure.Error()...)
	}
	all, err := env.Exchange(ctx, said)
	for rank, theirs := range all {
		if all[rank] = theirs[1:]; theirs[0] == unable {
			return nil, &unableError{rank, string(all[rank])}
		}
	}
	return all, err
}

// Name implements transport.Transport.
func (*Transport) Name() string { return "ucx" }
