package reach

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	// stagger is the head start that an address has over the next.
	stagger = 50 * time.Millisecond
	// connectLimit is how long an address may be silent. TCP tries five times in it.
	connectLimit = 20 * time.Second
	// refusedLimit replaces connectLimit once another address has refused, since the
	// machine has then most likely answered.
	refusedLimit = 1500 * time.Millisecond
)

var errSilent = errors.New("no answer")

// Dial connects to one peer, which has the given addresses. It calls greet on each
// connection that it gets, perhaps on several at once, and returns the first that
// greet accepts, with what greet made of it. The others are closed. greet must
// return when its context ends. If no address works, the error is an [*Error].
func Dial[T any](ctx context.Context, addrs []netip.AddrPort, greet func(context.Context, net.Conn) (T, error)) (net.Conn, T, error) {
	var winner outcome[T]
	if len(addrs) > 1 {
		here, err := attachments()
		if err != nil {
			return nil, winner.greeting, err
		}
		addrs = promising(addrs, here)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	connecting, stopConnecting := context.WithCancel(ctx)
	defer stopConnecting()

	failure := new(Error)
	outcomes := make(chan outcome[T])
	var next, enough <-chan time.Time
	for running := 0; ; {
		if i := len(failure.Attempts); i < len(addrs) && winner.conn == nil {
			failure.Attempts = append(failure.Attempts, Attempt{Addr: addrs[i]})
			go func() { outcomes <- try(ctx, connecting, i, addrs[i], greet) }()
			running++
			next = time.After(stagger)
		}
		if running == 0 {
			break
		}
		select {
		case <-next:
		case <-enough:
			stopConnecting()
		case o := <-outcomes:
			running--
			switch attempt := &failure.Attempts[o.index]; {
			case o.err != nil:
				if attempt.Err = o.err; attempt.Refused() && enough == nil {
					enough = time.After(refusedLimit + stagger*time.Duration(len(addrs)))
				}
			case winner.conn == nil:
				winner = o
				cancel()
			default:
				_ = o.conn.Close() // it is not wanted
			}
		}
	}
	if winner.conn == nil {
		failure.cause = ctx.Err()
		return nil, winner.greeting, failure
	}
	return winner.conn, winner.greeting, nil
}

type outcome[T any] struct {
	index    int
	conn     net.Conn
	greeting T
	err      error
}

func try[T any](ctx, connecting context.Context, index int, addr netip.AddrPort, greet func(context.Context, net.Conn) (T, error)) outcome[T] {
	dialer := net.Dialer{Timeout: connectLimit}
	conn, err := dialer.DialTCP(connecting, "tcp", netip.AddrPort{}, addr)
	if call, ok := errors.AsType[*os.SyscallError](err); ok {
		return outcome[T]{index: index, err: call.Err} // without the address, which the Error adds
	} else if err != nil {
		return outcome[T]{index: index, err: errSilent}
	}
	greeting, err := greet(ctx, conn)
	if err != nil {
		_ = conn.Close() // it is not wanted
		return outcome[T]{index: index, err: err}
	}
	return outcome[T]{index, conn, greeting, nil}
}

// Attempt is how one address failed.
type Attempt struct {
	Addr netip.AddrPort
	Err  error
}

// Refused reports whether a machine answered that nothing listens there.
func (a Attempt) Refused() bool { return errors.Is(a.Err, syscall.ECONNREFUSED) }

// Error is the failure of a Dial. It wraps the errors of all attempts, and that of
// the context if it has ended.
type Error struct {
	Attempts []Attempt
	cause    error
}

// Refused reports whether every address refused.
func (e *Error) Refused() bool {
	return len(e.Attempts) > 0 && !slices.ContainsFunc(e.Attempts, func(a Attempt) bool { return !a.Refused() })
}

func (e *Error) Error() string {
	if len(e.Attempts) == 0 {
		return "there is no address to try"
	}
	texts := make([]string, len(e.Attempts))
	for i, a := range e.Attempts {
		texts[i] = fmt.Sprintf("%v (%v)", a.Addr, a.Err)
	}
	return "tried " + strings.Join(texts, ", ")
}

func (e *Error) Unwrap() (all []error) {
	for _, a := range e.Attempts {
		all = append(all, a.Err)
	}
	if e.cause != nil {
		all = append(all, e.cause)
	}
	return all
}
