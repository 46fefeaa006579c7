package auth

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
)

// A tape is a connection that records what is written. With no Conn, it plays what it was given.
type tape struct {
	net.Conn
	play    io.Reader
	written bytes.Buffer
}

func playing(b []byte) *tape { return &tape{play: bytes.NewReader(b)} }

func (t *tape) Read(p []byte) (int, error) { return t.play.Read(p) }

func (t *tape) Write(p []byte) (int, error) {
	if t.written.Write(p); t.Conn == nil {
		return len(p), nil
	}
	return t.Conn.Write(p)
}

// record returns what the dialler and the acceptor send in a handshake.
func record(t testing.TB) (dialled, accepted []byte) {
	near, far := net.Pipe()
	a, b := &tape{Conn: near, play: near}, &tape{Conn: far, play: far}
	result := make(chan error)
	go func() { result <- errorOf(member(1, false).Connect(context.Background(), a, 0)) }()
	_, peer, err := member(0, false).Accept(context.Background(), b)
	if err := errors.Join(err, <-result); err != nil || peer != 1 {
		t.Fatalf("rank %d was accepted: %v", peer, err)
	}
	return a.written.Bytes(), b.written.Bytes()
}

func errorOf[T any](_ T, err error) error { return err }

func TestNothingRecordedWorksAgain(t *testing.T) {
	dialled, accepted := record(t)
	if _, _, err := member(0, false).Accept(t.Context(), playing(dialled)); !errors.Is(err, ErrStranger) {
		t.Errorf("a replayed dialler got %v", err)
	}
	if _, err := member(1, false).Connect(t.Context(), playing(accepted), 0); !errors.Is(err, ErrStranger) {
		t.Errorf("a replayed acceptor got %v", err)
	}
	// The acceptor's own proof of both cards, sent back to it, is no response.
	mirror := new(tape)
	mirror.play = io.MultiReader(bytes.NewReader(dialled[:cardBytes+len(Proof{})]), readerFunc(func(p []byte) (int, error) {
		return copy(p, mirror.written.Bytes()[cardBytes:]), nil
	}))
	if _, _, err := member(0, false).Accept(t.Context(), mirror); !errors.Is(err, ErrStranger) {
		t.Errorf("a reflected proof got %v", err)
	}
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func TestAnAlteredCardGetsOnlyZeros(t *testing.T) {
	dialled, _ := record(t)
	for i := range cardBytes + len(Proof{}) {
		altered := slices.Clone(dialled)
		altered[i] ^= 1
		conn := playing(altered)
		if _, _, err := member(0, false).Accept(t.Context(), conn); !errors.Is(err, ErrStranger) || len(bytes.Trim(conn.written.Bytes(), "\x00")) > 0 {
			t.Errorf("with byte %d altered, the answer is %x: %v", i, conn.written.Bytes(), err)
		}
	}
}

// Somebody between two members can pass their handshake on, and must not get to run TLS in their place.
func TestTLSTakesOnlyTheKeyOfThisHandshake(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = l.Close() }()
	for honest, impostor := range map[side]func(net.Conn, *tls.Config) *tls.Conn{dialler: tls.Server, acceptor: tls.Client} {
		near, dialErr := net.Dial("tcp", l.Addr().String())
		far, acceptErr := l.Accept()
		if err := errors.Join(dialErr, acceptErr); err != nil {
			t.Fatal(err)
		}
		this := &handshake{Member: member(0, true), conn: near, cards: []byte("of this handshake")}
		other := &handshake{Member: member(1, true), conn: far, cards: []byte("of another")}
		role := map[side]side{dialler: acceptor, acceptor: dialler}[honest]
		done := make(chan error)
		go func() { done <- other.startTLS(impostor, other.keyOf(role), this.keyOf(honest)) }()
		if err := this.secure(honest); !errors.Is(err, ErrStranger) {
			t.Errorf("the end with the %s got %v", honest, err)
		}
		_, _, _ = near.Close(), <-done, far.Close() // only the honest end's verdict counts
	}
}

func TestAHandshakeEndsWithItsContext(t *testing.T) {
	near, _ := net.Pipe()
	ctx, cancel := context.WithCancel(t.Context())
	go cancel()
	if _, _, err := member(0, false).Accept(ctx, near); !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
}

func TestKey(t *testing.T) {
	k := NewKey([]byte(secret))
	if k.MAC([]byte("ab"), []byte("c")) == k.MAC([]byte("a"), []byte("bc")) {
		t.Error("a proof does not depend on where its parts are cut")
	}
	for _, verb := range []string{"%v", "%+v", "%#v", "%s"} {
		if text := fmt.Sprintf(verb, member(0, false)); strings.Contains(text, "secret") || strings.Contains(text, "115 101") || strings.Contains(text, "0x73, 0x65") {
			t.Errorf("%s shows the secret: %s", verb, text)
		}
	}
}

// FuzzHandshake checks that no fixed bytes get anybody in, at either end.
func FuzzHandshake(f *testing.F) {
	dialled, accepted := record(f)
	for _, seed := range [][]byte{nil, dialled, accepted, dialled[:50], make([]byte, 200)} {
		f.Add(seed, false)
	}
	f.Fuzz(func(t *testing.T, wire []byte, encrypt bool) {
		_, _, acceptErr := member(0, encrypt).Accept(t.Context(), playing(wire))
		_, connectErr := member(1, encrypt).Connect(t.Context(), playing(wire), 0)
		for _, err := range []error{acceptErr, connectErr} {
			if !errors.Is(err, ErrStranger) && !errors.Is(err, errHungUp) {
				t.Errorf("the handshake ended with %v", err)
			}
		}
	})
}
