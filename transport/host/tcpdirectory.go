package host

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/gorun-hpc/gorun/internal/auth"
	"github.com/gorun-hpc/gorun/internal/bootstrap"
	"github.com/gorun-hpc/gorun/internal/reach"
	"github.com/gorun-hpc/gorun/transport"
)

// A directory says where each rank listens.
type directory struct {
	stacks  []reach.Stack
	entries [][]byte // decoded on demand: a rank talks to few of many
}

// An endpoint is an address in an entry.
type endpoint struct {
	IP   [16]byte
	Port uint16
}

// publish starts to listen, and learns where the others do.
func publish(ctx context.Context, env transport.Env, interfaces []string) (*reach.Listener, *directory, error) {
	mine, err := reach.ThisStack()
	if err != nil {
		return nil, nil, err
	}
	d := new(directory)
	if d.stacks, err = bootstrap.Share(ctx, env.Exchange, mine); err != nil {
		return nil, nil, err
	}
	pretended := !slices.ContainsFunc(d.stacks, func(s reach.Stack) bool { return s != mine })
	listener, err := reach.Listen(reach.Scope{Interfaces: interfaces, Loopback: pretended}, 0)
	if err != nil {
		return nil, nil, err
	}
	endpoints := make([]endpoint, len(listener.Addrs))
	for i, addr := range listener.Addrs {
		endpoints[i] = endpoint{addr.Addr().As16(), addr.Port()}
	}
	entry, err := binary.Append(nil, binary.BigEndian, endpoints)
	if err == nil {
		d.entries, err = env.Exchange(ctx, entry)
	}
	if err != nil {
		return nil, nil, errors.Join(err, listener.Close())
	}
	return listener, d, nil
}

func (d *directory) addresses(rank int) (addrs []netip.AddrPort) {
	for rest := d.entries[rank]; ; {
		var e endpoint
		n, err := binary.Decode(rest, binary.BigEndian, &e)
		if err != nil {
			return addrs
		}
		addrs, rest = append(addrs, netip.AddrPortFrom(netip.AddrFrom16(e.IP).Unmap(), e.Port)), rest[n:]
	}
}

// owns reports whether no machine of the job but rank's has the address ip.
func (d *directory) owns(rank int, ip netip.Addr) bool {
	for other, s := range d.stacks {
		if s != d.stacks[rank] && slices.ContainsFunc(d.addresses(other), func(a netip.AddrPort) bool { return a.Addr() == ip }) {
			return false
		}
	}
	return true
}

// errNotListening marks the failure of a dial that shows the peer to have left.
var errNotListening = errors.New("it no longer listens, or a firewall is in the way")

// explain says what a failed dial shows. A rank listens until it leaves. So it has
// left if its own machine refuses, or has given its port to somebody else.
func (d *directory) explain(rank int, err error) error {
	if failure, ok := errors.AsType[*reach.Error](err); ok {
		for _, a := range failure.Attempts {
			vacated := a.Refused() || errors.Is(a.Err, auth.ErrStranger) || errors.Is(a.Err, auth.ErrWrongRank)
			if vacated && d.owns(rank, a.Addr.Addr()) {
				return fmt.Errorf("%w: %w", errNotListening, err)
			}
		}
	}
	return fmt.Errorf("it cannot be reached over tcp: %w", err)
}
