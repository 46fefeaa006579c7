package reach

import (
	"errors"
	"net"
	"net/netip"
	"sync"
)

// Listener accepts TCP connections at all the addresses of a Scope.
type Listener struct {
	net.Listener
	// Addrs is what a peer gives to [Dial].
	Addrs []netip.AddrPort
}

// Listen listens within s, on the given port or, if that is 0, on any.
func Listen(s Scope, port uint16) (*Listener, error) {
	addrs, err := s.Addresses()
	if err != nil {
		return nil, err
	}
	l := new(Listener)
	if len(s.Interfaces) == 0 && !s.Loopback {
		// One socket serves every address of both families.
		socket, err := net.ListenTCP("tcp", &net.TCPAddr{Port: int(port)})
		if err != nil {
			return nil, err
		}
		l.Listener = socket
		for _, addr := range addrs {
			l.Addrs = append(l.Addrs, netip.AddrPortFrom(addr, portOf(socket)))
		}
		return l, nil
	}

	var sockets []net.Listener
	var failures error
	for _, addr := range addrs {
		// An IPv6 address cannot be bound while it is tentative. The others will do.
		socket, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(addr, port)))
		if err != nil {
			failures = errors.Join(failures, err)
			continue
		}
		sockets = append(sockets, socket)
		l.Addrs = append(l.Addrs, netip.AddrPortFrom(addr, portOf(socket)))
	}
	switch len(sockets) {
	case 0:
		return nil, failures
	case 1:
		l.Listener = sockets[0]
	default:
		l.Listener = merge(sockets)
	}
	return l, nil
}

func portOf(socket *net.TCPListener) uint16 { return socket.Addr().(*net.TCPAddr).AddrPort().Port() }

// merged is several listeners as one.
type merged struct {
	sockets  []net.Listener
	arrivals chan arrival
	closed   chan struct{}
	once     sync.Once
	running  sync.WaitGroup
}

type arrival struct {
	conn net.Conn
	err  error
}

func merge(sockets []net.Listener) *merged {
	m := &merged{sockets: sockets, arrivals: make(chan arrival), closed: make(chan struct{})}
	for _, socket := range sockets {
		m.running.Go(func() { m.forward(socket) })
	}
	return m
}

func (m *merged) forward(socket net.Listener) {
	for {
		conn, err := socket.Accept()
		select {
		case m.arrivals <- arrival{conn, err}:
		case <-m.closed:
			if err == nil {
				_ = conn.Close() // nothing was written
			}
			return
		}
	}
}

func (m *merged) Accept() (net.Conn, error) {
	select {
	case a := <-m.arrivals:
		return a.conn, a.err
	case <-m.closed:
		return nil, net.ErrClosed
	}
}

func (m *merged) Addr() net.Addr { return m.sockets[0].Addr() }

func (m *merged) Close() (err error) {
	m.once.Do(func() { close(m.closed) })
	for _, socket := range m.sockets {
		err = errors.Join(err, socket.Close())
	}
	m.running.Wait()
	return err
}
