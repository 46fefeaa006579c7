package bootstrap

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"strconv"
	"time"

	"github.com/gorun-hpc/gorun/internal/reach"
)

// A venue is where rank 0 waits for the other ranks.
type venue interface {
	// listen is for rank 0.
	listen(ctx context.Context) (net.Listener, error)
	// dial makes one attempt to reach rank 0, and returns a connection on which it has
	// read the job's sign. A later attempt may succeed, unless the error is a hopeless.
	dial(ctx context.Context) (net.Conn, error)
}

// hopeless marks an error after which there is no point in trying again.
type hopeless struct{ error }

func (h hopeless) Unwrap() error { return h.error }

// A sign is the hash of a job's name, and the first that rank 0 writes to whoever
// connects. It proves nothing. It lets a rank pass by other jobs and other services
// without a word, and so know that a failed handshake means a different secret.
type sign [sha256.Size]byte

// signLimit is how long something that accepts a connection may take to show its sign.
const signLimit = 10 * time.Second

func signOf(name string) sign { return sha256.Sum256([]byte("gorun job " + name)) }

func (s sign) String() string { return fmt.Sprintf("%x", s[:12]) }

func (s sign) expect(ctx context.Context, conn net.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, signLimit)
	defer cancel()
	var shown sign
	err := interruptibly(ctx, conn, func() error {
		_, err := io.ReadFull(conn, shown[:])
		return err
	})
	if err != nil || shown != s {
		return errors.New("something else listens there")
	}
	return nil
}

// dial connects to the first of addrs that shows s.
func (s sign) dial(ctx context.Context, addrs []netip.AddrPort) (net.Conn, error) {
	conn, _, err := reach.Dial(ctx, addrs, func(ctx context.Context, conn net.Conn) (struct{}, error) {
		return struct{}{}, s.expect(ctx, conn)
	})
	return conn, err
}

// signedListener shows a sign to every connection.
type signedListener struct {
	net.Listener
	sign sign
}

func (l signedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err == nil {
		_, _ = conn.Write(l.sign[:]) // it fits any buffer, and a failure shows in the handshake
	}
	return conn, err
}

// interruptibly calls do, and makes its reads and writes of conn fail if ctx ends.
func interruptibly(ctx context.Context, conn net.Conn, do func() error) error {
	stop := context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Unix(1, 0)) })
	err := do()
	if !stop() {
		return context.Cause(ctx)
	}
	return err
}

// localVenue is an abstract Unix socket, for a job on one machine.
type localVenue struct{ sign sign }

func (v localVenue) address() string { return fmt.Sprintf("@gorun-%d-%v", os.Geteuid(), v.sign) }

func (v localVenue) listen(context.Context) (net.Listener, error) {
	l, err := net.Listen("unix", v.address())
	if err != nil {
		return nil, fmt.Errorf("%w (is another process rank 0 of the same job?)", err)
	}
	return l, nil
}

func (v localVenue) dial(ctx context.Context) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", v.address())
	if err != nil {
		return nil, err
	}
	if err := v.sign.expect(ctx, conn); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

// The ports that a job's name may lead to lie below those that Linux gives to
// outgoing connections, and those of Kubernetes' NodePorts.
const (
	firstPort   = 20000
	portRange   = 10000
	portsPerJob = 8
)

// namedVenue is the first free one of a few ports, on a host whose name all know.
type namedVenue struct {
	sign  sign
	host  string
	ports []uint16
}

func newNamedVenue(s sign, host string, port uint16) namedVenue {
	if port != 0 {
		return namedVenue{s, host, []uint16{port}}
	}
	ports := make([]uint16, portsPerJob)
	for i := range ports {
		ports[i] = uint16(firstPort + binary.BigEndian.Uint32(s[4*i:])%portRange)
	}
	return namedVenue{s, host, ports}
}

// listen takes every address, since what the name means here is no guide to what it
// means elsewhere: it may be 127.0.1.1, or not resolve until the host is ready.
func (v namedVenue) listen(context.Context) (l net.Listener, err error) {
	for _, port := range v.ports {
		if l, err = net.Listen("tcp", ":"+strconv.Itoa(int(port))); err == nil {
			return l, nil
		}
	}
	return nil, fmt.Errorf("%w (name a free port in %s)", err, envAddress)
}

func (v namedVenue) dial(ctx context.Context) (net.Conn, error) {
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", v.host)
	if err != nil {
		return nil, fmt.Errorf("%w (%s can name its host otherwise)", err, envAddress)
	}
	var addrs []netip.AddrPort
	for _, port := range v.ports {
		for _, ip := range ips {
			addrs = append(addrs, netip.AddrPortFrom(ip.Unmap(), port))
		}
	}
	conn, err := v.sign.dial(ctx, addrs)
	if err != nil {
		return nil, fmt.Errorf("on %s: %w", v.host, err)
	}
	return conn, nil
}
