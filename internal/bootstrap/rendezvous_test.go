package bootstrap

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gorun-hpc/gorun/internal/auth"
	"github.com/gorun-hpc/gorun/internal/errs"
	"github.com/gorun-hpc/gorun/internal/reach"
)

// party returns the ranks of a job that meets over loopback TCP, on the given machines.
func party(t *testing.T, machines ...byte) []*rendezvous {
	name := rand.Text()
	where := postedVenue{signOf(name), reach.Scope{Loopback: true}, fileBoard{t.TempDir(), "job"}}
	ranks := make([]*rendezvous, len(machines))
	for rank, m := range machines {
		ranks[rank] = &rendezvous{
			summons: summons{rank: rank, size: len(machines), name: name},
			venue:   where, secret: userSecret{auth.NewKey([]byte("the user's")), "here"}, machine: machineID{m}, patience: time.Minute,
		}
	}
	return ranks
}

type attendance struct {
	job Job
	err error
}

// exit does to a job what the end of its process would.
func exit(job Job) {
	switch job := job.(type) {
	case hostJob:
		select {
		case <-job.hub.closed:
		default:
			job.hub.Close()
		}
	case *launchedJob:
		_ = job.conn.Close()
	}
}

// begin has r attend, and returns a function that waits for the outcome.
func begin(ctx context.Context, t *testing.T, r *rendezvous) func() attendance {
	outcome := make(chan attendance, 1)
	go func() {
		job, err := r.attend(ctx)
		outcome <- attendance{job, err}
	}()
	wait := sync.OnceValue(func() attendance { return <-outcome })
	t.Cleanup(func() { exit(wait().job) })
	return wait
}

func meet(t *testing.T, ranks []*rendezvous) (jobs []Job) {
	t.Helper()
	var waits []func() attendance
	for _, r := range slices.Backward(ranks) {
		waits = append(waits, begin(t.Context(), t, r))
	}
	for _, wait := range slices.Backward(waits) {
		if err := wait().err; err != nil {
			t.Fatal(err)
		}
		jobs = append(jobs, wait().job)
	}
	return jobs
}

func wantError(t *testing.T, a attendance, target error, mention string) {
	t.Helper()
	if !errors.Is(a.err, target) || !strings.Contains(a.err.Error(), mention) {
		t.Errorf("got %v, want %v with %q", a.err, target, mention)
	}
}

// arrive brings r to rank 0, and leaves it waiting there.
func arrive(t *testing.T, r *rendezvous) net.Conn {
	conn := must(r.findHost(t.Context()))
	t.Cleanup(func() { _ = conn.Close() })
	if err := arrivalFrame(r.size, r.machine).writeTo(conn); err != nil {
		t.Fatal(err)
	}
	return conn
}

func TestRendezvousAgreesOnMachinesAndANewSecret(t *testing.T) {
	ranks := party(t, 9, 4, 9, 7, 4)
	first, second := meet(t, ranks), meet(t, ranks)
	for _, job := range first {
		for rank, want := range []int{0, 1, 0, 2, 1} {
			if got := job.Machine(rank); got != want {
				t.Errorf("rank %d puts rank %d on machine %d", job.Rank(), rank, got)
			}
		}
		if !bytes.Equal(job.Secret(), first[0].Secret()) || bytes.Equal(job.Secret(), second[0].Secret()) {
			t.Errorf("rank %d: the secret must be the job's, and not the next one's", job.Rank())
		}
	}
}

func TestRankZeroMayExitAfterAnExchange(t *testing.T) {
	jobs := meet(t, party(t, 0, 0, 1, 1, 2, 2))
	part := make([]byte, MaxExchangeBytes)
	var ranks sync.WaitGroup
	for rank, job := range jobs {
		ranks.Go(func() {
			if parts, err := job.Exchange(t.Context(), part); err != nil || len(parts) != len(jobs) {
				t.Errorf("rank %d got %d parts, %v", rank, len(parts), err)
			}
			if rank == 0 {
				exit(job)
			} else {
				wantLeft(t, job, 0)
			}
		})
	}
	ranks.Wait()
}

func TestRankZeroWaitsForReceipts(t *testing.T) {
	ranks := party(t, 0, 1)
	host := begin(t.Context(), t, ranks[0])
	slow := ranks[1].newJob(arrive(t, ranks[1]))
	slow.secret = keyFrom(ranks[1].jobSecret(must(slow.read()).body))
	if err := errors.Join(slow.greet(), frame{kind: kindExchange}.writeTo(slow.conn)); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		must(slow.readAnswer())
		time.Sleep(20 * time.Millisecond) // in which an Exchange that does not wait would return
		cancel()
	}()
	if _, err := host().job.Exchange(ctx, nil); !errors.Is(err, context.Canceled) {
		t.Errorf("without rank 1's receipt, rank 0 got %v", err)
	}
}

func TestRendezvousNamesTheRanksThatNeverCame(t *testing.T) {
	ranks := party(t, make([]byte, 7)...)
	ctx, cancel := context.WithCancel(t.Context())
	host := begin(ctx, t, ranks[0])
	// Rank 0 turns one of the two away only when it has seated the other.
	outcomes := make(chan attendance)
	for range 2 {
		go func() { outcomes <- begin(t.Context(), t, ranks[2])() }()
	}
	wantError(t, <-outcomes, errs.ErrPeerFailed, "another process has come as rank 2")
	cancel()
	wantError(t, host(), context.Canceled, "ranks 1, 3-6 never came")
	wantError(t, <-outcomes, errs.ErrPeerFailed, "ranks 1, 3-6 never came")

	for rank, mention := range []string{"ranks 1-6 never came", "rank 0 was not found"} {
		ranks[rank].patience = 10 * time.Millisecond
		wantError(t, begin(t.Context(), t, ranks[rank])(), errs.ErrPeerFailed, "10ms (GORUN_JOIN_TIMEOUT): "+mention)
	}
}

func TestRendezvousRefusesRanksThatDisagree(t *testing.T) {
	for mention, change := range map[string]func(*rendezvous){
		"wire version":       func(r *rendezvous) { r.skew = 1 },
		"rank 1 is one of 3": func(r *rendezvous) { r.size = 3 },
	} {
		ranks := party(t, 0, 1)
		change(ranks[1])
		host, other := begin(t.Context(), t, ranks[0]), begin(t.Context(), t, ranks[1])
		wantError(t, host(), errs.ErrMismatch, mention)
		if err := other().err; err == nil || !strings.Contains(err.Error(), mention) {
			t.Errorf("rank 1 got %v, want %q", err, mention)
		}
	}
}

func TestRendezvousOutlastsStrangers(t *testing.T) {
	ranks := party(t, 0, 1)
	host := begin(t.Context(), t, ranks[0])

	impostor := *ranks[1]
	impostor.secret = userSecret{auth.NewKey([]byte("another")), "/a/file"}
	wantError(t, begin(t.Context(), t, &impostor)(), errs.ErrMismatch, "another secret than this rank's, which is from /a/file")

	where := ranks[0].venue.(postedVenue)
	for _, says := range []string{"", "GET / HTTP/1.0\r\n\r\n", strings.Repeat("\xff", 4096)} {
		conn := must(where.dial(t.Context()))
		defer func() { _ = conn.Close() }()
		must(io.WriteString(conn, says))
	}
	member := must(ranks[1].findHost(t.Context()))
	defer func() { _ = member.Close() }()
	must(io.WriteString(member, "\x02\x0a\xff\xff\xff\x7f"))
	if f := must(readFrame(member, 1024)); f.kind != kindRefused {
		t.Errorf("an oversized frame got kind %d", f.kind)
	}
	where.sign = signOf("another job")
	if _, err := where.dial(t.Context()); err == nil || !strings.Contains(err.Error(), "something else listens there") {
		t.Errorf("another job's rank got %v", err)
	}

	if err := errors.Join(begin(t.Context(), t, ranks[1])().err, host().err); err != nil {
		t.Error(err)
	}
}

// Rank 0 has had to take the third of its ports.
func TestNamedVenuePassesByTakenPorts(t *testing.T) {
	v := namedVenue{sign: signOf("job"), host: "127.0.0.1"}
	var gates []*auth.Gate
	for i := range 3 {
		l := must(net.Listen("tcp", "127.0.0.1:0"))
		v.ports = append(v.ports, netip.MustParseAddrPort(l.Addr().String()).Port())
		if i > 0 { // the first is silent
			l = signedListener{l, []sign{1: signOf("other"), 2: v.sign}[i]}
		}
		gates = append(gates, auth.Member{Key: auth.NewKey(nil)}.Guard(l, nil, nil))
	}
	conn := must(v.dial(t.Context()))
	if got := netip.MustParseAddrPort(conn.RemoteAddr().String()).Port(); got != v.ports[2] {
		t.Errorf("reached port %d of %d", got, v.ports)
	}
	_ = conn.Close()
	for _, gate := range gates {
		_ = gate.Close()
	}
}

func TestHubWantsTheSecret(t *testing.T) {
	ports := openPorts(t, 2)
	p := ports[0].seat.place()
	p.secret[0]++
	if _, err := connect(inherit(ports[0]), p, nil); err == nil || !strings.Contains(err.Error(), "GORUN_SECRET") {
		t.Errorf("with another secret: %v", err)
	}
	if err := (frame{kind: kindExchange}).writeTo(ports[1].Socket); err != nil {
		t.Fatal(err)
	}
	if f := must(readFrame(ports[1].Socket, 1024)); f.kind != kindRefused {
		t.Errorf("an exchange without a proof got kind %d", f.kind)
	}
}
