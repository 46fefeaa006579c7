package host

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/gorun/internal/auth"
	"github.com/gorun-hpc/gorun/internal/bootstrap"
	"github.com/gorun-hpc/gorun/transport"
)

var tcpSecret = []byte("the secret of the tcp tests")

// tcpEnv is the Env of a rank that has a machine to itself.
type tcpEnv struct {
	transport.Env
	rank, size int
	exchange   func(context.Context, []byte) ([][]byte, error)
}

func (e tcpEnv) Rank() int            { return e.rank }
func (e tcpEnv) Size() int            { return e.size }
func (e tcpEnv) Machine(rank int) int { return rank }
func (e tcpEnv) Wake()                {}

func (e tcpEnv) Exchange(ctx context.Context, mine []byte) ([][]byte, error) {
	return e.exchange(ctx, mine)
}

// A tcpEnd is a TCP, and a Receiver that writes down what it gets from each peer.
type tcpEnd struct {
	*TCP
	t     *testing.T
	heard map[int][]string
	close func() error
}

func openTCPEnd(t *testing.T, env tcpEnv, o TCPOptions) (*tcpEnd, error) {
	o.Secret = tcpSecret
	link, err := NewTCP(o)(t.Context(), env)
	if err != nil {
		return nil, err
	}
	e := &tcpEnd{link.(*TCP), t, map[int][]string{}, sync.OnceValue(link.Close)}
	t.Cleanup(func() { _ = e.close() }) // a test that cares has called it
	return e, nil
}

func openTCPEnds(t *testing.T, n int, o TCPOptions) []*tcpEnd {
	t.Helper()
	ends := make([]*tcpEnd, n)
	var all errgroup.Group
	for rank, job := range bootstrap.InProcess(n) {
		all.Go(func() (err error) {
			ends[rank], err = openTCPEnd(t, tcpEnv{rank: rank, size: n, exchange: job.Exchange}, o)
			return err
		})
	}
	if err := all.Wait(); err != nil {
		t.Fatal(err)
	}
	return ends
}

func plainAndEncrypted(t *testing.T, test func(*testing.T, TCPOptions)) {
	t.Run("plain", func(t *testing.T) { test(t, TCPOptions{}) })
	t.Run("encrypted", func(t *testing.T) { test(t, TCPOptions{Encrypt: true}) })
}

func (e *tcpEnd) Frame(peer int, _ transport.Header, payload []byte) bool {
	e.heard[peer] = append(e.heard[peer], string(payload))
	return true
}

func (e *tcpEnd) Left(peer int, died bool, why error) {
	text := map[bool]string{false: "closed", true: "died"}[died]
	if why != nil {
		text += ": " + why.Error()
	}
	e.heard[peer] = append(e.heard[peer], text)
}

func (e *tcpEnd) say(peer int, texts ...string) {
	e.t.Helper()
	for _, text := range texts {
		if !e.Send(peer, transport.Header{}, []byte(text)) {
			e.t.Fatalf("rank %d has no room for %q", e.rank, text)
		}
	}
}

func (e *tcpEnd) await(what string, done func() bool) {
	e.t.Helper()
	for start := time.Now(); !done(); time.Sleep(50 * time.Microsecond) {
		if time.Since(start) > time.Minute {
			e.t.Fatalf("rank %d gave up waiting for %s", e.rank, what)
		}
	}
}

// hear checks that the next things to come from peer match patterns, in which * stands for any text.
func (e *tcpEnd) hear(peer int, patterns ...string) {
	e.t.Helper()
	for _, pattern := range patterns {
		e.await(pattern, func() bool { e.Poll(e); return len(e.heard[peer]) > 0 })
		got := e.heard[peer][0]
		e.heard[peer] = e.heard[peer][1:]
		if !regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$").MatchString(got) {
			e.t.Fatalf("rank %d heard %q from rank %d, want %q", e.rank, got, peer, pattern)
		}
	}
}

func converse(a, b *tcpEnd) {
	a.t.Helper()
	a.say(b.rank, "ping")
	b.hear(a.rank, "ping")
	b.say(a.rank, "pong")
	a.hear(b.rank, "pong")
}

func (e *tcpEnd) address() netip.AddrPort { return e.directory.addresses(e.rank)[0] }

// redirect has e look for peer at addrs.
func (e *tcpEnd) redirect(peer int, addrs ...netip.AddrPort) {
	e.directory.entries[peer] = nil
	for _, a := range addrs {
		e.directory.entries[peer], _ = binary.Append(e.directory.entries[peer], binary.BigEndian, endpoint{a.Addr().As16(), a.Port()})
	}
}

func openDescriptors(t *testing.T) int {
	entries, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		t.Fatal(err)
	}
	return len(entries)
}

func TestTCPHoldsOneDescriptorForEachPeerThatItTalksTo(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	runtime.GC() // closes what other tests have dropped
	before := openDescriptors(t)
	ends := openTCPEnds(t, 8, TCPOptions{})
	idle, goroutines := openDescriptors(t), runtime.NumGoroutine()
	for peer := 1; peer <= 4; peer++ { // both ends dial at once
		ends[0].say(peer, "1", "2")
		ends[peer].say(0, "1", "2")
	}
	for peer := 1; peer <= 4; peer++ {
		ends[0].say(peer, "3")
		ends[0].hear(peer, "1", "2")
		ends[peer].hear(0, "1", "2", "3")
	}
	ends[0].await("the spare connections to go", func() bool {
		return openDescriptors(t) <= idle+2*4 && runtime.NumGoroutine() <= goroutines
	})
	if buffers := len(ends[0].spare); buffers != 1 || len(ends[7].spare) != 0 {
		t.Errorf("rank 0 has %d buffers, and a silent rank %d", buffers, len(ends[7].spare))
	}
	for _, e := range ends {
		if err := e.close(); err != nil {
			t.Error(err)
		}
	}
	if after := openDescriptors(t); after > before {
		t.Errorf("%d descriptors are left open", after-before)
	}
}

func TestTCPReportsACloseAfterTheLastFramesWhileBothDial(t *testing.T) {
	for round := range 60 {
		ends := openTCPEnds(t, 2, TCPOptions{})
		leaver, other := ends[round%2], ends[1-round%2]
		leaver.say(other.rank, "first", "last")
		go leaver.close() //nolint:errcheck // below
		time.Sleep(time.Duration(round) * 10 * time.Microsecond)
		other.say(leaver.rank, "too late")
		other.hear(leaver.rank, "first", "last", "closed")
		if err := errors.Join(leaver.close(), other.close()); err != nil {
			t.Fatal(err)
		}
	}
}

// A peer that is refused must wait for a connection that it is still accepting.
func TestTCPGivesNoPeerUpWhileItHasACandidate(t *testing.T) {
	ends := openTCPEnds(t, 2, TCPOptions{})
	conn, err := ends[0].member.Dial(t.Context(), []netip.AddrPort{ends[1].address()}, 1)
	if err != nil {
		t.Fatal(err)
	}
	_, readErr := conn.Read(make([]byte, 1))
	closeErr := ends[0].close()
	ends[1].say(0, "refused")
	time.Sleep(20 * time.Millisecond)
	_, writeErr := conn.Write(slices.Concat([]byte{1}, appendFrameHeader(nil, wholeFrame, 4, transport.Header{}), []byte("last"), goodbye[:]))
	ends[1].hear(0, "last", "closed")
	if err := errors.Join(readErr, closeErr, writeErr, conn.Close()); err != nil {
		t.Fatal(err)
	}
}

func TestTCPKnowsADeathFromACloseWithoutAPoll(t *testing.T) {
	plainAndEncrypted(t, func(t *testing.T, o TCPOptions) {
		ends := openTCPEnds(t, 3, o)
		for _, e := range ends[1:] {
			converse(ends[0], e)
			e.say(0, "last")
		}
		if err := errors.Join(ends[1].close(), unix.Shutdown(ends[2].peers[0].Load().fd, unix.SHUT_WR)); err != nil {
			t.Fatal(err)
		}
		ends[0].await("both ends to be seen", func() bool {
			ends[0].mu.Lock()
			defer ends[0].mu.Unlock()
			return ends[0].Died(2) && ends[0].peers[1].Load().end != nil
		})
		if ends[0].Died(1) {
			t.Error("a rank that closed is taken for dead")
		}
		ends[0].hear(1, "last", "closed")
		ends[0].hear(2, "last", "died")
	})
}

func TestTCPTellsAPeerThatLeftFromOneThatItCannotReach(t *testing.T) {
	ends := openTCPEnds(t, 4, TCPOptions{})
	for _, e := range ends[1:] {
		if err := e.close(); err != nil {
			t.Fatal(err)
		}
	}
	ends[0].say(1, "hello")
	ends[0].hear(1, fmt.Sprintf("closed: it no longer listens*%v (connection refused)", ends[1].address()))

	// A refusal shows nothing if two machines have that address.
	ends[0].directory.stacks[2][0]++
	ends[0].say(2, "hello")
	ends[0].hear(2, fmt.Sprintf("died: it cannot be reached*%v (connection refused)", ends[2].address()))

	ends[0].say(3, "hello")
	if err := ends[0].close(); err == nil || !strings.Contains(err.Error(), "messages to rank 3 were lost") || strings.Contains(err.Error(), "rank 2") {
		t.Errorf("Close returned %v", err)
	}
}

func TestTCPIgnoresStrangers(t *testing.T) {
	plainAndEncrypted(t, func(t *testing.T, o TCPOptions) {
		ends := openTCPEnds(t, 2, o)
		for _, noise := range []string{"", "GET / HTTP/1.1\r\n\r\n", strings.Repeat("\xff", 1000)} {
			conn, err := net.Dial("tcp", ends[0].address().String())
			if err != nil {
				t.Fatal(err)
			}
			defer func() { _ = conn.Close() }()
			if _, err := io.WriteString(conn, noise); err != nil {
				t.Fatal(err)
			}
		}
		otherJob := ends[1].member
		otherJob.Key = auth.NewKey([]byte("another job's"))
		if _, err := otherJob.Dial(t.Context(), []netip.AddrPort{ends[0].address()}, 0); !errors.Is(err, auth.ErrStranger) {
			t.Errorf("another job's rank got %v", err)
		}
		for _, rank := range []int{-1, 0, 2} {
			nobody := ends[1].member
			nobody.Rank = rank
			conn, err := nobody.Dial(t.Context(), []netip.AddrPort{ends[0].address()}, 0)
			if err != nil {
				t.Fatal(err)
			}
			if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
				t.Errorf("rank %d, which is no peer, read with %v", rank, err)
			}
			_ = conn.Close()
		}
		converse(ends[1], ends[0])
	})
}

func TestTCPDropsOnlyTheConnectionOfABadFrame(t *testing.T) {
	plainAndEncrypted(t, func(t *testing.T, o TCPOptions) {
		bad := []struct {
			kind   frameKind
			length int
		}{{wholeFrame, transport.MaxPayload + 1}, {streamFrame, 1<<31 - 1}, {streamFrame, 0}, {goodbyeFrame, 1}, {0, 0}}
		ends := openTCPEnds(t, 2+len(bad), o)
		for i, frame := range bad {
			e := ends[2+i]
			converse(e, ends[0])
			e.mu.Lock()
			e.peers[0].Load().write(appendFrameHeader(nil, frame.kind, frame.length, transport.Header{}), nil, false)
			e.mu.Unlock()
			ends[0].hear(e.rank, fmt.Sprintf("died: *malformed frame, of kind %d and %d bytes", frame.kind, frame.length))
			e.hear(0, "died")
			converse(ends[0], ends[1])
		}
	})
}

func TestTCPNamesAnotherVersionAtBothEnds(t *testing.T) {
	ends := openTCPEnds(t, 2, TCPOptions{})
	ends[1].member.Skew = 1
	ends[1].say(0, "hello")
	const form = "died: *rank %d was built with a gorun of wire version %d, and rank %d with one of version %d"
	ends[0].hear(1, fmt.Sprintf(form, 0, auth.Version, 1, auth.Version+1))
	ends[1].hear(0, fmt.Sprintf(form, 1, auth.Version+1, 0, auth.Version))
}

// tap relays one connection to addr, and returns where it listens and a function
// that waits for all that passed.
func tap(t *testing.T, addr netip.AddrPort) (netip.AddrPort, func() string) {
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	var there, back bytes.Buffer
	var relays sync.WaitGroup
	relay := func(to, from net.Conn, record io.Writer) {
		_, _ = io.Copy(to, io.TeeReader(from, record)) // it may end in a reset
		_ = to.Close()
	}
	relays.Go(func() {
		near, acceptErr := l.Accept()
		far, dialErr := net.Dial("tcp", addr.String())
		if err := errors.Join(acceptErr, dialErr, l.Close()); err != nil {
			t.Error(err)
			return
		}
		relays.Go(func() { relay(near, far, &back) })
		relay(far, near, &there)
	})
	return l.Addr().(*net.TCPAddr).AddrPort(), func() string { relays.Wait(); return there.String() + back.String() }
}

func TestTCPShowsPlaintextOnlyWithoutEncryption(t *testing.T) {
	plainAndEncrypted(t, func(t *testing.T, o TCPOptions) {
		ends := openTCPEnds(t, 2, o)
		addr, recorded := tap(t, ends[1].address())
		ends[0].redirect(1, addr)
		texts := []string{"sent before there was a connection", "sent back", strings.Repeat("sent in a long frame", 500)}
		for i, text := range texts {
			ends[i%2].say(1-i%2, text)
			ends[1-i%2].hear(i%2, text[:9]+"*")
		}
		if err := errors.Join(ends[0].close(), ends[1].close()); err != nil {
			t.Fatal(err)
		}
		wire := recorded()
		for _, text := range texts {
			if seen := strings.Contains(wire, text[:9]); seen == o.Encrypt {
				t.Errorf("%.30q on the wire: %t", text, seen)
			}
		}
		if strings.Contains(wire, string(tcpSecret)) {
			t.Error("the secret is on the wire")
		}
	})
}

func TestTCPOverIPv6(t *testing.T) {
	if l, err := net.Listen("tcp", "[::1]:0"); err != nil || l.Close() != nil {
		t.Skip("no IPv6:", err)
	}
	ends := openTCPEnds(t, 2, TCPOptions{Interfaces: []string{"::1/128"}})
	if converse(ends[0], ends[1]); ends[1].address().Addr() != netip.IPv6Loopback() {
		t.Errorf("it listens at %v", ends[1].address())
	}
}

func TestTCPLooksLessOftenWhileNothingComes(t *testing.T) {
	ends := openTCPEnds(t, 2, TCPOptions{})
	converse(ends[0], ends[1])
	e := ends[0]
	looks := func() bool { // a look at a socket borrows a buffer
		e.spare = nil
		e.Poll(e)
		return e.spare != nil
	}
	e.looked = time.Now().Add(time.Hour)
	e.await("a Poll that does not look", func() bool {
		for range quietLooks {
			e.Poll(e)
		}
		return !looks()
	})
	if e.say(1, "hello"); !looks() {
		t.Error("Poll does not look after a Send")
	}
}

// frameCount is a Receiver that does not allocate.
type frameCount struct {
	transport.Receiver
	n int
}

func (c *frameCount) Frame(int, transport.Header, []byte) bool { c.n++; return true }

func TestTCPAllocatesNothingForAMessage(t *testing.T) {
	ends := openTCPEnds(t, 4, TCPOptions{})
	count, payload := new(frameCount), make([]byte, 2*joinBytes)
	for _, e := range ends[1:] { // with few peers sockets are read, and with more epoll is asked
		converse(e, ends[0])
		if n := testing.AllocsPerRun(200, func() {
			e.Send(0, transport.Header{}, payload[:8])
			e.Send(0, transport.Header{}, payload)
			for count.n = 0; count.n < 2; {
				ends[0].Poll(count)
			}
		}); n > 0 {
			t.Errorf("with %d peers, two messages make %v allocations", e.rank, n)
		}
	}
}
