package auth

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/gorun-hpc/gorun/internal/errs"
)

// The handshake is the same in every version, so that any two can tell each other theirs:
//
//	dialler → its card, and a proof of that
//	        ← the acceptor's card, and a proof of both
//	        → another proof of both
//	          TLS begins, if it is wanted
//	        ← one byte, for admission
//
// Each card has a fresh nonce, and each proof names its step and the purpose, so
// none is of use anywhere else. The first proof alone could be a replay. It is there
// so that a stranger gets nothing but zeros, and is soon told from a member.

// Member is one end of a job's connections.
type Member struct {
	Key Key
	// Purpose says what the connection is for. To each other, members with different
	// purposes are strangers.
	Purpose string
	// Rank is this end's, or a negative number of the caller's choice if it is no rank.
	Rank int
	// Encrypt puts all that follows the handshake under TLS.
	Encrypt bool
	// Skew is added to Version, by tests that play another build.
	Skew uint32
}

// ErrStranger says that the other end did not prove that it knows the secret.
var ErrStranger = errors.New("the other end does not know this job's secret")

// ErrWrongRank says that the other end is a member, but not the one that was wanted.
var ErrWrongRank = errors.New("the other end is another member of this job")

var (
	errHungUp = errors.New("the other end hung up during the handshake")
	errSilent = errors.New("the other end did not finish the handshake")
)

// MismatchError says that two members cannot talk to each other. Both ends get it.
type MismatchError struct {
	Peer         int
	mine, theirs card
}

func (e *MismatchError) Error() string {
	if e.mine.Version != e.theirs.Version {
		return fmt.Sprintf("%v: %s was built with a gorun of wire version %d, and %s with one of version %d",
			errs.ErrMismatch, e.mine.name(), e.mine.Version, e.theirs.name(), e.theirs.Version)
	}
	return fmt.Sprintf("%v: %s has encryption %t, and %s has encryption %t",
		errs.ErrMismatch, e.mine.name(), e.mine.Encrypt, e.theirs.name(), e.theirs.Encrypt)
}

func (e *MismatchError) Unwrap() error { return errs.ErrMismatch }

// A card is what an end says of itself.
type card struct {
	Nonce    [32]byte
	From, To int32
	Version  uint32
	Encrypt  bool
}

var cardBytes = binary.Size(card{})

func (c card) name() string {
	if c.From < 0 {
		return "the launcher"
	}
	return fmt.Sprintf("rank %d", c.From)
}

// A handshake is one end's progress through the steps above.
type handshake struct {
	Member
	conn         net.Conn
	mine, theirs card
	cards        []byte // those so far, as they travelled
}

func (h *handshake) proof(step string) Proof {
	return h.Key.MAC([]byte("gorun handshake"), []byte(step), []byte(h.Purpose), h.cards)
}

func (h *handshake) show(step string, to int) error {
	h.mine = card{From: int32(h.Rank), To: int32(to), Version: Version + h.Skew, Encrypt: h.Encrypt}
	rand.Read(h.mine.Nonce[:])
	message, err := binary.Append(nil, binary.BigEndian, h.mine)
	if err != nil {
		return err
	}
	h.cards = append(h.cards, message...)
	proof := h.proof(step)
	_, err = h.conn.Write(append(message, proof[:]...))
	return err
}

func (h *handshake) inspect(step string) error {
	message := make([]byte, cardBytes+len(Proof{}))
	if _, err := io.ReadFull(h.conn, message); err != nil {
		return err
	}
	h.cards = append(h.cards, message[:cardBytes]...)
	if !h.proof(step).Equal(message[cardBytes:]) {
		return ErrStranger
	}
	_, err := binary.Decode(message, binary.BigEndian, &h.theirs)
	return err
}

func (h *handshake) compare() error {
	if h.mine.Version != h.theirs.Version || h.mine.Encrypt != h.theirs.Encrypt {
		return &MismatchError{int(h.theirs.From), h.mine, h.theirs}
	}
	return nil
}

// greet is the dialler's first half. After it the dialler knows who is there, and
// can still hang up without having been admitted.
func (h *handshake) greet(peer int) error {
	if err := h.show("hello", peer); err != nil {
		return err
	}
	if err := h.inspect("challenge"); err != nil {
		return err
	}
	if int(h.theirs.From) != peer {
		return fmt.Errorf("%w: %s", ErrWrongRank, h.theirs.name())
	}
	return nil
}

// enter is the dialler's second half.
func (h *handshake) enter() error {
	proof := h.proof("response")
	if _, err := h.conn.Write(proof[:]); err != nil {
		return err
	}
	if err := h.compare(); err != nil {
		return err
	}
	if err := h.secure(dialler); err != nil {
		return err
	}
	_, err := io.ReadFull(h.conn, make([]byte, 1))
	return err
}

// challenge is the acceptor's first half.
func (h *handshake) challenge() error {
	err := h.inspect("hello")
	if errors.Is(err, ErrStranger) {
		// Another job's rank can then say what is wrong, and does not try again.
		_, _ = h.conn.Write(make([]byte, cardBytes+len(Proof{})))
	}
	if err != nil {
		return err
	}
	return h.show("challenge", int(h.theirs.From))
}

// admit is the acceptor's second half.
func (h *handshake) admit() error {
	var response Proof
	if _, err := io.ReadFull(h.conn, response[:]); err != nil {
		return err
	}
	if !h.proof("response").Equal(response[:]) {
		return ErrStranger
	}
	if int(h.theirs.To) != h.Rank {
		return ErrWrongRank
	}
	if err := h.compare(); err != nil {
		return err
	}
	if err := h.secure(acceptor); err != nil {
		return err
	}
	_, err := h.conn.Write([]byte{1})
	return err
}

// run takes steps in order, and interrupts them if ctx ends.
func (h *handshake) run(ctx context.Context, steps ...func() error) (err error) {
	conn := h.conn
	stop := context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Unix(1, 0)) }) // fails only if it is closed
	for _, step := range steps {
		if err = step(); err != nil {
			break
		}
	}
	if !stop() {
		return fmt.Errorf("%w: %w", errSilent, ctx.Err())
	}
	for _, end := range []error{io.EOF, io.ErrUnexpectedEOF, syscall.ECONNRESET, syscall.EPIPE} {
		if errors.Is(err, end) {
			return errHungUp
		}
	}
	return err
}

// Connect is the dialler's handshake with peer on conn. It returns what to go on
// with: conn itself, or a *tls.Conn around it. After an error, the caller closes conn.
func (m Member) Connect(ctx context.Context, conn net.Conn, peer int) (net.Conn, error) {
	h := &handshake{Member: m, conn: conn}
	if err := h.run(ctx, func() error { return h.greet(peer) }, h.enter); err != nil {
		return nil, err
	}
	return h.conn, nil
}

// Accept is the other end of Connect, and returns the dialler's rank too. A listener
// that strangers can reach needs a [Gate] instead.
func (m Member) Accept(ctx context.Context, conn net.Conn) (_ net.Conn, peer int, _ error) {
	h := &handshake{Member: m, conn: conn}
	if err := h.run(ctx, h.challenge, h.admit); err != nil {
		return nil, 0, err
	}
	return h.conn, int(h.theirs.From), nil
}
