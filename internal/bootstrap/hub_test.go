package bootstrap

import (
	"bufio"
	"io"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
)

func TestExitedReturnsTheBlamedPeer(t *testing.T) {
	ports := openPorts(t, 3)
	jobs := []Job{dial(t, ports[0]), dial(t, ports[1]), dial(t, ports[2])}

	jobs[0].Blame(1) // forgotten, since rank 1 then takes part in an exchange
	jobs[2].Blame(1)
	var ranks sync.WaitGroup
	for _, job := range jobs {
		ranks.Go(func() { wantParts(t, job, "x", "x x x") })
	}
	ranks.Wait()

	for _, peer := range []int{-1, 3, 0, 2, 1} { // only the first real peer counts
		jobs[0].Blame(peer)
	}
	if got := ports[0].Exited(); got != 2 {
		t.Errorf("rank 0 blamed %d, want 2", got)
	}
	wantLeft(t, jobs[1], 0)
	if got := ports[1].Exited(); got != 0 {
		t.Errorf("rank 1, whose exchange rank 0 failed, blamed %d", got)
	}
	if got := ports[2].Exited(); got != NoPeer {
		t.Errorf("rank 2 blamed %d, want none", got)
	}
}

func TestHubRefusesBadFrames(t *testing.T) {
	const exchange = "\x02\x03\x00\x00\x00\x00"
	for _, test := range []struct{ wire, want string }{
		{"\x09\x01\x00\x00\x00\x00", "wire version 9"},
		{"\x02\x03\xff\xff\xff\xff", "4294967295 bytes"},
		{"\x02\x63\x00\x00\x00\x00", "kind 99"},
		{"\x02\x06\x04\x00\x00\x00\x02\x00\x00\x00", "none of the 2 ranks"},
		{"\x02\x06\x00\x00\x00\x00", "none of the 2 ranks"},
		{exchange + exchange + exchange, "out of turn"},
	} {
		ports := openPorts(t, 2)
		greeter := launchedJob{place: ports[0].seat.place(), conn: ports[0].Socket, in: bufio.NewReader(ports[0].Socket)}
		if err := greeter.greet(); err != nil {
			t.Fatal(err)
		}
		must(io.WriteString(ports[0].Socket, test.wire))
		<-ports[0].silent // the refused rank has left the job
		ports[1].Exited()
		f := must(readFrame(ports[0].Socket, maxWelcomeBytes))
		for f.kind == kindLeft {
			f = must(readFrame(ports[0].Socket, maxWelcomeBytes))
		}
		if f.kind != kindRefused || !strings.Contains(string(f.body), test.want) {
			t.Errorf("%q got kind %d, %q; want a refusal with %q", test.wire, f.kind, f.body, test.want)
		}
	}
}

func TestRankRefusesAnotherWireVersion(t *testing.T) {
	fds := must(unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0))
	defer func() { _ = unix.Close(fds[0]) }()
	must(unix.Write(fds[0], []byte("\x09\x07\x00\x00\x00\x00")))
	if _, err := connect(fds[1], place{size: 1}, nil); err == nil || !strings.Contains(err.Error(), "wire version 9") {
		t.Errorf("got %v, want an error about the version", err)
	}
}

func TestRankNoticesThatTheLauncherHasGone(t *testing.T) {
	hub := NewHub(2)
	port := must(hub.Open(0))
	orphaned := make(chan struct{})
	job := must(connect(inherit(port), port.seat.place(), func() { close(orphaned) }))
	defer func() { _, _ = job.conn.Close(), port.Socket.Close() }()
	go func() {
		hub.meeting.awaitCalls(0, 1)
		hub.Close()
	}()
	if _, err := job.Exchange(t.Context(), nil); err == nil || !strings.Contains(err.Error(), "connection to gorun") {
		t.Errorf("got %v, want an error about the connection", err)
	}
	<-orphaned
}
