package schedule

import (
	"slices"
	"strings"
	"testing"

	"github.com/gorun-hpc/gorun/transport"
)

// Each case breaks a good schedule on rank 0 of 4, with blocks of two elements of 8 bytes.
func TestSimulatorFindsFaults(t *testing.T) {
	var (
		doubling = form{kind: transport.Allreduce}
		ordered  = form{kind: transport.Allreduce, order: Associative}
		chain    = form{kind: transport.Reduce, order: LeftToRight}
		atOnce   = form{kind: transport.Reduce, order: AtOnce}
		alltoall = form{kind: transport.Alltoall}
		gatherv  = form{kind: transport.Gatherv}
	)
	last := func(s *Schedule) *Step { return &s.Steps[len(s.Steps)-1] }
	result := func(s *Schedule) *Fold { return &last(s).Folds[len(last(s).Folds)-1] }
	// refold replaces the one fold of x, which are four spans of Temp.
	refold := func(folds func(dst Span, x []Span) []Fold) func(*Schedule) {
		return func(s *Schedule) { last(s).Folds = folds(result(s).Dst, result(s).Srcs) }
	}
	for _, c := range []struct {
		want string
		form
		tamper func(*Schedule)
	}{
		{"waits for ever", doubling, func(s *Schedule) { s.Steps[0].Sends = nil }},
		{"waits for ever", doubling, func(s *Schedule) { s.Steps = append(s.Steps, Step{Sends: s.Steps[0].Sends}) }},
		{"elements here", doubling, func(s *Schedule) { s.Steps[0].Sends[0].Hi = 8 }},
		{"bad peer", doubling, func(s *Schedule) { s.Steps[0].Sends[0].Peer = 0 }},
		{"not initialised", doubling, func(s *Schedule) { s.Steps[0].Sends[0].Space = Recv }},
		{"not initialised", chain, func(s *Schedule) { s.Steps[0].Folds = nil; s.Steps = s.Steps[1:] }},
		{"writes to Send", doubling, func(s *Schedule) { s.Steps[0].Recvs[0].Space = Send }},
		{"writes to Send", doubling, func(s *Schedule) { result(s).Dst.Space = Send }},
		{"overlaps a send", doubling, func(s *Schedule) { s.Steps[1].Recvs[0].Space = Recv }},
		{"two receives overlap", alltoall, func(s *Schedule) { s.Steps[0].Recvs[0].Span = s.Steps[0].Recvs[1].Span }},
		{"out of bounds", doubling, func(s *Schedule) { s.Temp -= 8 }},
		{"too much Temp", doubling, func(s *Schedule) { s.Temp = MaxTemp + 8 }},
		{"cuts an element", doubling, func(s *Schedule) { s.Steps[0].Recvs[0].Lo = 4 }},
		{"is empty", doubling, func(s *Schedule) { s.Steps[0].Recvs[0].Hi = 0 }},
		{"too many messages", doubling, func(s *Schedule) { s.Steps[0].Sends = slices.Repeat(s.Steps[0].Sends, 33) }},
		{"lengths differ", doubling, func(s *Schedule) { result(s).Dst.Hi = 8 }},
		{"not a whole part", gatherv, func(s *Schedule) { s.Steps[0].Recvs[0].Hi = 8 }},
		{"uses Temp", gatherv, func(s *Schedule) { s.Temp = 8 }},
		{"never written", alltoall, func(s *Schedule) { s.Steps[0].Folds = nil }},
		{"came from rank", alltoall, func(s *Schedule) { r := s.Steps[0].Recvs; r[0].Peer, r[1].Peer = r[1].Peer, r[0].Peer }},
		{"made from element", alltoall, func(s *Schedule) { r := s.Steps[0].Sends; r[0].Peer, r[1].Peer = r[1].Peer, r[0].Peer }},
		{"that rank 0 has", doubling, func(s *Schedule) { slices.Reverse(result(s).Srcs) }},
		{"in order 0, not 1", ordered, func(s *Schedule) { slices.Reverse(result(s).Srcs) }},
		{"only 3 of 4", chain, func(s *Schedule) { result(s).Srcs = result(s).Srcs[:3] }},
		{"too often", chain, func(s *Schedule) { result(s).Srcs[3] = result(s).Srcs[2] }},
		{"folds element", chain, func(s *Schedule) { result(s).Srcs[1].Lo += 8; result(s).Srcs[1].Hi += 8 }},
		{"in part", chain, func(s *Schedule) { result(s).Dst = Span{Space: Temp, Lo: 8, Hi: 24} }},
		{"in order 1, not 2", chain, refold(func(dst Span, x []Span) []Fold {
			return []Fold{{x[2], x[2:]}, {dst, x[:3]}}
		})},
		{"in order 2, not 3", atOnce, refold(func(dst Span, x []Span) []Fold {
			return []Fold{{x[1], x[:2]}, {dst, x[1:]}}
		})},
	} {
		j := &job{
			Problem: Problem{Kind: c.kind, Order: c.order, Ranks: 4, Count: 2, Width: 8},
			tuning:  &tuned,
			inPlace: func(int) bool { return false },
			length:  func(int, int) int { return 2 },
		}
		check(t, j)
		j.tamper = func(rank int, s *Schedule) {
			if rank == 0 {
				c.tamper(s)
			}
		}
		if _, err := simulate(j); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%v: got error %v, want %q", j, err, c.want)
		}
	}
}

func TestSimulatorFindsFaultsInPlace(t *testing.T) {
	for _, c := range []struct {
		want   string
		kind   transport.Kind
		tamper func(*Step)
	}{
		{"overlaps a send", transport.Alltoall, func(s *Step) {
			s.Recvs[0].Span = s.Folds[0].Dst
		}},
		{"of Send has changed", transport.Scatter, func(s *Step) {
			s.Folds = []Fold{{Span{Send, 0, 16, 32}, []Span{{Send, 0, 32, 48}}}}
		}},
	} {
		j := &job{Problem: Problem{Kind: c.kind, Ranks: 4, Count: 2, Width: 8}, tuning: &tuned, inPlace: func(int) bool { return true }}
		check(t, j)
		j.tamper = func(rank int, s *Schedule) {
			if rank == 0 {
				c.tamper(&s.Steps[0])
			}
		}
		if _, err := simulate(j); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%v: got error %v, want %q", j, err, c.want)
		}
	}
}

// If sends were buffered, this would work.
func TestSimulatorFindsRanksThatAllSendFirst(t *testing.T) {
	j := &job{
		Problem: Problem{Kind: transport.Allreduce, Ranks: 2, Count: 1, Width: 8},
		tuning:  &tuned,
		inPlace: func(int) bool { return false },
		tamper: func(_ int, s *Schedule) {
			step := s.Steps[0]
			s.Steps = []Step{{Sends: step.Sends}, {Recvs: step.Recvs, Folds: step.Folds}}
		},
	}
	if _, err := simulate(j); err == nil || !strings.Contains(err.Error(), "waits for ever") {
		t.Errorf("got error %v, want a deadlock", err)
	}
}
