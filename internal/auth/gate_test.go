package auth

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/gorun-hpc/gorun/internal/errs"
	"github.com/gorun-hpc/gorun/internal/reach"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const secret = "a secret of thirty-two bytes ..."

func member(rank int, encrypt bool) Member {
	return Member{Key: NewKey([]byte(secret)), Purpose: "test", Rank: rank, Encrypt: encrypt}
}

// A door is a Gate that tells each member that it admits its rank.
type door struct {
	addrs      []netip.AddrPort
	admitted   chan int
	mismatches chan *MismatchError
	*Gate
}

func openDoor(t *testing.T, m Member) *door {
	t.Helper()
	l, err := reach.Listen(reach.Scope{Loopback: true}, 0)
	if err != nil {
		t.Fatal(err)
	}
	d := &door{addrs: l.Addrs, admitted: make(chan int, 16), mismatches: make(chan *MismatchError, 16)}
	d.Gate = m.Guard(l, func(conn net.Conn, peer int) {
		d.admitted <- peer
		_, _ = fmt.Fprint(conn, peer) // the dialler checks it
		_ = conn.Close()
	}, func(err *MismatchError) { d.mismatches <- err })
	t.Cleanup(func() { _ = d.Close() }) // a test may have closed it
	return d
}

func (d *door) enter(t *testing.T, m Member) {
	t.Helper()
	conn, err := m.Dial(t.Context(), d.addrs, d.member.Rank)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = conn.Close() }()
	if got, err := io.ReadAll(conn); string(got) != fmt.Sprint(m.Rank) {
		t.Fatalf("rank %d was taken for %q: %v", m.Rank, got, err)
	}
}

func TestAMemberIsAdmittedOnce(t *testing.T) {
	for _, encrypt := range []bool{false, true} {
		d := openDoor(t, member(-1, encrypt))
		d.addrs = slices.Repeat(d.addrs, 3)
		d.enter(t, member(7, encrypt))
		if err := d.Close(); err != nil || len(d.admitted) != 1 {
			t.Errorf("%d connections were admitted: %v", len(d.admitted), err)
		}
	}
}

func TestOthersAreKeptOut(t *testing.T) {
	otherJob, otherPurpose := member(1, false), member(1, false)
	otherJob.Key, otherPurpose.Purpose = NewKey([]byte("another")), "another"
	d := openDoor(t, member(0, false))
	for _, test := range []struct {
		Member
		peer int
		want error
	}{{otherJob, 0, ErrStranger}, {otherPurpose, 0, ErrStranger}, {member(1, false), 2, ErrWrongRank}} {
		_, err := test.Dial(t.Context(), d.addrs, test.peer)
		if !errors.Is(err, test.want) || !strings.Contains(err.Error(), d.addrs[0].String()) {
			t.Errorf("got %v, want %v at %v", err, test.want, d.addrs)
		}
	}
	if err := d.Close(); err != nil || len(d.admitted)+len(d.mismatches) > 0 {
		t.Errorf("%d were admitted and %d reported: %v", len(d.admitted), len(d.mismatches), err)
	}
}

func TestBothEndsHearOfAMismatch(t *testing.T) {
	newer := member(1, false)
	newer.Skew = 5
	d := openDoor(t, member(0, false))
	for want, m := range map[string]Member{fmt.Sprint("version ", Version+5): newer, "rank 1 has encryption true": member(1, true)} {
		_, dialled := m.Dial(t.Context(), d.addrs, 0)
		accepted := <-d.mismatches
		for _, err := range []error{dialled, accepted} {
			if !errors.Is(err, errs.ErrMismatch) || !strings.Contains(err.Error(), want) || accepted.Peer != 1 {
				t.Errorf("got %v, want a mismatch with %q", err, want)
			}
		}
	}
}

func TestSilentStrangersDoNotKeepAMemberOut(t *testing.T) {
	d := openDoor(t, member(0, false))
	var strangers []net.Conn
	for range 2 * maxPending {
		conn, err := net.Dial("tcp", d.addrs[0].String())
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = conn.Close() }()
		strangers = append(strangers, conn)
	}
	d.enter(t, member(1, false))
	d.mu.Lock()
	pending := len(d.pending)
	d.mu.Unlock()
	// Had the member waited for handshakeLimit, the first of them would all be gone.
	if pending > maxPending || pending < maxPending/2 {
		t.Errorf("%d handshakes are pending, want about %d", pending, maxPending)
	}
	if got, err := io.ReadAll(strangers[0]); len(got) > 0 || err != nil {
		t.Errorf("the first stranger read %q: %v", got, err)
	}
}
