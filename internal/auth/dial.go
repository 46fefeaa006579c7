package auth

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"syscall"
	"time"

	"github.com/gorun-hpc/gorun/internal/reach"
)

const (
	// answerLimit is how long Dial waits for each half of a handshake. The acceptor
	// may be short of CPU, or have strangers to clear away.
	answerLimit = time.Minute
	// redials is how often Dial starts again after the other end has hung up, as a
	// crowded Gate may, and a closing one does.
	redials = 4
)

// Dial connects to peer at the first of its addresses where it proves itself. However
// many lead to it, peer admits one connection only. The result is as for
// [Member.Connect], and the error a [*reach.Error] if peer was not found.
func (m Member) Dial(ctx context.Context, addrs []netip.AddrPort, peer int) (conn net.Conn, err error) {
	for range 1 + redials {
		if conn, err = m.dialOnce(ctx, addrs, peer); !hungUp(err) || ctx.Err() != nil {
			break
		}
	}
	return conn, err
}

func (m Member) dialOnce(ctx context.Context, addrs []netip.AddrPort, peer int) (net.Conn, error) {
	conn, h, err := reach.Dial(ctx, addrs, func(ctx context.Context, conn net.Conn) (*handshake, error) {
		ctx, cancel := context.WithTimeout(ctx, answerLimit)
		defer cancel()
		h := &handshake{Member: m, conn: conn}
		return h, h.run(ctx, func() error { return h.greet(peer) })
	})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, answerLimit)
	defer cancel()
	if err := h.run(ctx, h.enter); err != nil {
		_ = conn.Close() // it is not wanted
		return nil, err
	}
	return h.conn, nil
}

// hungUp includes a listener that closes while the connection is in its queue.
func hungUp(err error) bool { return errors.Is(err, errHungUp) || errors.Is(err, syscall.ECONNRESET) }
