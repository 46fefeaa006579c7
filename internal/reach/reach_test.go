package reach

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var machine = []attachment{
	{"lo", netip.MustParsePrefix("127.0.0.1/8")},
	{"lo", netip.MustParsePrefix("::1/128")},
	{"eth0", netip.MustParsePrefix("10.1.0.5/16")},
	{"eth0", netip.MustParsePrefix("fd00::5/64")},
	{"docker0", netip.MustParsePrefix("172.17.0.1/16")},
}

func TestScope(t *testing.T) {
	for _, test := range []struct {
		interfaces string
		loopback   bool
		has        []attachment
		want       string
	}{
		{"", false, machine, "[10.1.0.5 fd00::5 172.17.0.1]"},
		{"eth0", false, machine, "[10.1.0.5 fd00::5]"},
		{"ib0 fd00::/8 eth0", false, machine, "[fd00::5 10.1.0.5]"},
		{"", true, machine, "[127.0.0.1]"},
		{"eth0", true, machine, "[127.0.0.1]"},
		{"::1/128", true, machine, "[::1]"},
		{"ib0 10.2.0.0/16", true, machine[1:3], "interface ib0,10.2.0.0/16 matches no address of this machine, which has lo ::1/128, eth0 10.1.0.5/16"},
		{"", false, machine[:1], "no address that another could reach: it has lo 127.0.0.1/8"},
	} {
		got, err := Scope{strings.Fields(test.interfaces), test.loopback}.choose(test.has)
		if text := fmt.Sprint(got, err); !strings.Contains(text, test.want) {
			t.Errorf("%q, loopback %t: got %s, want %s", test.interfaces, test.loopback, text, test.want)
		}
	}
}

func TestPromising(t *testing.T) {
	for offered, want := range map[string]string{
		"172.17.0.1:1 192.168.0.2:1 10.1.0.6:1": "[10.1.0.6:1 192.168.0.2:1]",
		"10.1.0.5:1 172.17.0.1:1":               "[10.1.0.5:1 172.17.0.1:1]",
	} {
		var addrs []netip.AddrPort
		for text := range strings.FieldsSeq(offered) {
			addrs = append(addrs, netip.MustParseAddrPort(text))
		}
		if got := fmt.Sprint(promising(addrs, machine)); got != want {
			t.Errorf("of %s: got %s, want %s", offered, got, want)
		}
	}
}

// serve answers each connection with a byte, or with silence if that is 0.
func serve(t *testing.T, s Scope, answer byte) *Listener {
	l, err := Listen(s, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() }) // a test may have closed it
	go func() {
		for answer != 0 {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			_, _ = conn.Write([]byte{answer}) // the dialler checks it
			_ = conn.Close()
		}
	}()
	return l
}

var errWrongAnswer = errors.New("wrong answer")

func wantYes(ctx context.Context, conn net.Conn) (string, error) {
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	answer, err := io.ReadAll(conn)
	if err == nil && string(answer) != "y" {
		err = errWrongAnswer
	}
	return conn.RemoteAddr().String(), err
}

func TestDial(t *testing.T) {
	loopback := Scope{Loopback: true}
	silent, wrong, right := serve(t, loopback, 0).Addrs[0], serve(t, loopback, 'n').Addrs[0], serve(t, loopback, 'y').Addrs[0]
	closed := serve(t, loopback, 0)
	if err := closed.Close(); err != nil {
		t.Fatal(err)
	}
	refusing := closed.Addrs[0]

	conn, reached, err := Dial(t.Context(), []netip.AddrPort{silent, refusing, wrong, right}, wantYes)
	if err != nil || reached != right.String() || conn.Close() != nil {
		t.Errorf("reached %q, want %v: %v", reached, right, err)
	}

	_, _, err = Dial(t.Context(), []netip.AddrPort{refusing, wrong}, wantYes)
	want := fmt.Sprintf("tried %v (connection refused), %v (wrong answer)", refusing, wrong)
	if failure, ok := errors.AsType[*Error](err); !ok || failure.Refused() || err.Error() != want || !errors.Is(err, errWrongAnswer) {
		t.Errorf("got %v, want %s", err, want)
	}

	_, _, err = Dial(t.Context(), []netip.AddrPort{refusing, refusing}, wantYes)
	if failure, ok := errors.AsType[*Error](err); !ok || !failure.Refused() {
		t.Errorf("got %v, want to be refused everywhere", err)
	}

	ctx, cancel := context.WithCancel(t.Context())
	go cancel()
	if _, _, err = Dial(ctx, []netip.AddrPort{silent}, wantYes); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v after the context had ended", err)
	}
}

func TestListenTakesEveryAddressOfItsScope(t *testing.T) {
	l := serve(t, Scope{Interfaces: []string{"127.0.0.1/32", "::1/128"}}, 'y')
	if len(l.Addrs) != 2 {
		t.Skipf("no IPv6: there is only %v", l.Addrs)
	}
	for i := range l.Addrs {
		if conn, _, err := Dial(t.Context(), l.Addrs[i:i+1], wantYes); err != nil || conn.Close() != nil {
			t.Error(err)
		}
	}
}
