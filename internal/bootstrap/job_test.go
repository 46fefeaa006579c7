package bootstrap

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/gorun/internal/errs"
)

// A world is the Jobs of all ranks, of either kind.
type world struct {
	jobs    []Job
	meeting *meeting
	leave   func(rank int)
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// openPorts returns the ports of a Hub that lasts as long as the test.
func openPorts(t *testing.T, size int) []*Port {
	hub := NewHub(size)
	t.Cleanup(hub.Close)
	ports := make([]*Port, size)
	for rank := range ports {
		ports[rank] = must(hub.Open(rank))
		t.Cleanup(func() { _ = ports[rank].Socket.Close() })
	}
	return ports
}

// inherit returns a new descriptor for the rank's end of p.
func inherit(p *Port) int { return must(unix.Dup(int(p.Socket.Fd()))) }

func (s Seat) place() place { return place{rank: s.Rank, size: s.Size, secret: keyFrom(s.Secret)} }

func dial(t *testing.T, p *Port) *launchedJob {
	job := must(connect(inherit(p), p.seat.place(), func() {}))
	t.Cleanup(func() { _ = job.conn.Close() })
	return job
}

func eachKind(t *testing.T, size int, test func(*testing.T, world)) {
	t.Run("goroutines", func(t *testing.T) {
		local := InProcess(size)
		w := world{meeting: local[0].meeting, leave: func(rank int) { local[rank].Leave() }}
		for _, job := range local {
			w.jobs = append(w.jobs, job)
		}
		test(t, w)
	})
	t.Run("sockets", func(t *testing.T) {
		ports := openPorts(t, size)
		w := world{meeting: ports[0].hub.meeting, leave: func(rank int) { ports[rank].Exited() }}
		for _, p := range ports {
			w.jobs = append(w.jobs, dial(t, p))
		}
		test(t, w)
	})
}

// awaitCalls returns once rank has entered n rounds.
func (m *meeting) awaitCalls(rank, n int) {
	for entered := false; !entered; {
		m.mu.Lock()
		entered = m.calls[rank] >= n
		m.mu.Unlock()
		runtime.Gosched()
	}
}

// abandon makes rank enter its first round and stop waiting for the others.
func (w world) abandon(t *testing.T, rank int, part string) {
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		w.meeting.awaitCalls(rank, 1)
		cancel()
	}()
	if _, err := w.jobs[rank].Exchange(ctx, []byte(part)); !errors.Is(err, context.Canceled) {
		t.Fatalf("a cancelled Exchange returned %v", err)
	}
}

func wantParts(t *testing.T, job Job, mine, want string) {
	t.Helper()
	if parts, err := job.Exchange(t.Context(), []byte(mine)); err != nil || string(bytes.Join(parts, []byte(" "))) != want {
		t.Errorf("rank %d got %q, %v; want %s", job.Rank(), parts, err, want)
	}
}

func wantLeft(t *testing.T, job Job, rank int) {
	t.Helper()
	_, err := job.Exchange(t.Context(), nil)
	if !errors.Is(err, errs.ErrPeerFailed) || !strings.Contains(err.Error(), fmt.Sprintf("rank %d ", rank)) {
		t.Errorf("rank %d got %v, want ErrPeerFailed naming rank %d", job.Rank(), err, rank)
	}
}

func TestExchange(t *testing.T) {
	lengths := []int{0, 1, 300, MaxExchangeBytes}
	part := func(rank, round int) []byte {
		return bytes.Repeat([]byte{byte(16*round + rank)}, lengths[(rank+round)%len(lengths)])
	}
	for _, size := range []int{1, 2, 13} {
		eachKind(t, size, func(t *testing.T, w world) {
			var ranks sync.WaitGroup
			for rank, job := range w.jobs {
				ranks.Go(func() {
					defer w.leave(rank)
					for round := range 8 {
						mine := part(rank, round)
						parts, err := job.Exchange(t.Context(), mine)
						if err != nil || len(parts) != size {
							t.Errorf("rank %d, round %d: %d parts, %v", rank, round, len(parts), err)
							return
						}
						clear(mine) // nothing may be shared with another rank
						for peer, got := range parts {
							if !bytes.Equal(got, part(peer, round)) {
								t.Errorf("rank %d, round %d: wrong part from rank %d", rank, round, peer)
							}
							clear(got)
						}
					}
				})
			}
			ranks.Wait()
		})
	}
}

func TestExchangeNamesTheFirstRankToLeave(t *testing.T) {
	eachKind(t, 3, func(t *testing.T, w world) {
		go func() {
			w.meeting.awaitCalls(0, 1)
			w.leave(2)
		}()
		wantLeft(t, w.jobs[0], 2)
		w.leave(0)
		wantLeft(t, w.jobs[1], 2)
		wantLeft(t, w.jobs[1], 2)
	})
}

func TestPartOutlivesItsRank(t *testing.T) {
	eachKind(t, 2, func(t *testing.T, w world) {
		w.abandon(t, 0, "a")
		w.leave(0)
		wantParts(t, w.jobs[1], "b", "a b")
		wantLeft(t, w.jobs[1], 0)
	})
}

func TestExchangeAfterCancellationGetsItsOwnRound(t *testing.T) {
	eachKind(t, 2, func(t *testing.T, w world) {
		w.abandon(t, 0, "a1")
		var peer sync.WaitGroup
		peer.Go(func() {
			wantParts(t, w.jobs[1], "b1", "a1 b1")
			wantParts(t, w.jobs[1], "b2", "a2 b2")
		})
		wantParts(t, w.jobs[0], "a2", "a2 b2")
		peer.Wait()
	})
}

func TestRefusedExchangeDoesNotCount(t *testing.T) {
	eachKind(t, 1, func(t *testing.T, w world) {
		if _, err := w.jobs[0].Exchange(t.Context(), make([]byte, MaxExchangeBytes+1)); !errors.Is(err, errs.ErrLimit) {
			t.Errorf("too large a part: %v", err)
		}
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		if _, err := w.jobs[0].Exchange(ended, nil); !errors.Is(err, context.Canceled) {
			t.Errorf("an ended context: %v", err)
		}
		wantParts(t, w.jobs[0], "a", "a")
		if calls := w.meeting.calls[0]; calls != 1 {
			t.Errorf("%d calls were counted, want 1", calls)
		}
	})
}
