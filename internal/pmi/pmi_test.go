package pmi

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
)

// launcher returns a connection on which answer replies to each request.
func launcher(t *testing.T, answer func(request string) string) net.Conn {
	ours, theirs := net.Pipe()
	t.Cleanup(func() { _ = ours.Close() })
	go func() {
		for lines := bufio.NewScanner(theirs); lines.Scan(); {
			if reply := answer(lines.Text()); reply != "" {
				_, _ = io.WriteString(theirs, reply)
			}
		}
	}()
	return ours
}

// store answers as Hydra does, within Slurm's limit on a request.
func store(t *testing.T, values map[string]string) func(string) string {
	return func(request string) string {
		if len(request) >= 1024 {
			t.Errorf("a request of %d bytes", len(request))
		}
		command, _, _ := strings.Cut(strings.TrimPrefix(request, "cmd="), " ")
		r, _ := parseReply(request, command)
		switch command {
		case "init":
			return "cmd=response_to_init pmi_version=1 pmi_subversion=2 rc=0\n"
		case "get_my_kvsname":
			return "cmd=my_kvsname kvsname=kvs_1_0\n"
		case "put":
			values[r["kvsname"]+r["key"]] = r["value"]
			return "cmd=put_result rc=0 msg=success\n"
		case "barrier_in":
			return "cmd=barrier_out tag=1\n"
		case "get":
			if value, ok := values[r["kvsname"]+r["key"]]; ok {
				return fmt.Sprintf("cmd=get_result rc=0 msg=success value=%s\n", value)
			}
			return "cmd=get_result rc=-1 msg=key_not_found value=unknown\n"
		}
		return "cmd=finalize_ack\n"
	}
}

func open(t *testing.T, answer func(string) string) *Client {
	c, err := Open(t.Context(), launcher(t, answer))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestTellAndHear(t *testing.T) {
	for _, length := range []int{0, 1, pieceBytes, pieceBytes + 1, 5000} {
		told := bytes.Repeat([]byte("a =\n\x00"), 1000)[:length]
		c := open(t, store(t, map[string]string{}))
		if _, err := c.Hear(t.Context()); err == nil || !strings.Contains(err.Error(), "key_not_found") {
			t.Errorf("before Tell: %v", err)
		}
		if err := c.Tell(t.Context(), told); err != nil {
			t.Fatal(err)
		}
		heard, err := c.Hear(t.Context())
		if err = errors.Join(err, c.Finalize(t.Context())); err != nil || !bytes.Equal(heard, told) || c.Job() != "kvs_1_0" {
			t.Errorf("%d bytes: job %q heard %q, %v", length, c.Job(), heard, err)
		}
	}
}

func TestBarrierEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	usual := store(t, nil)
	c := open(t, func(request string) string {
		if request == "cmd=barrier_in" {
			cancel()
			return ""
		}
		return usual(request)
	})
	if _, err := c.Hear(ctx); !errors.Is(err, context.Canceled) || !strings.Contains(err.Error(), "not every rank came") {
		t.Errorf("got %v", err)
	}
}

// script is a launcher that says what it likes, whatever it is asked.
type script struct {
	net.Conn
	says io.Reader
}

func (s script) Read(p []byte) (int, error)  { return s.says.Read(p) }
func (s script) Write(p []byte) (int, error) { return len(p), nil }

func FuzzReplies(f *testing.F) {
	const opening = "cmd=response_to_init rc=0\ncmd=my_kvsname kvsname=1.0\ncmd=barrier_out\n"
	f.Add(opening + "cmd=get_result value=1\ncmd=get_result rc=0 value=6869\n")
	f.Add(opening + "cmd=get_result value=1\ncmd=get_result rc=1 value=6869\n")
	f.Add(opening + "cmd=get_result value=99999999999\n")
	f.Add(opening + "cmd=get_result value=1\ncmd=get_result value=6\n")
	f.Add("cmd=response_to_init rc=-1\n")
	f.Add(strings.Repeat("=", 2*maxLineBytes))
	f.Fuzz(func(t *testing.T, says string) {
		c, err := Open(context.Background(), script{says: strings.NewReader(says)})
		if err != nil {
			return
		}
		if c.Job() == "" || strings.ContainsAny(c.Job(), " \n") {
			t.Errorf("the name %q would break a request", c.Job())
		}
		value, err := c.Hear(context.Background())
		if err == nil && 2*len(value) > len(says) || err != nil && value != nil {
			t.Errorf("heard %q, %v", value, err)
		}
	})
}
