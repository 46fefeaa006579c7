package schedule

import (
	"errors"
	"fmt"

	"github.com/gorun-hpc/gorun/transport"
)

// A flow is the messages that one rank sends, or those that it receives.
type flow struct{ messages, bytes int }

// An auditor checks what can be told from one rank's schedules alone, and counts its messages.
type auditor struct {
	Problem
	tuning         *tuning
	size           [3]int // of each space, unless it has parts
	sent, received flow
}

func newAuditor(j *job, rank int) auditor {
	send, recv := j.parts(rank)
	block := j.Count * j.Width
	return auditor{Problem: j.problem(rank), tuning: j.tuning, size: [3]int{Send: send * block, Recv: recv * block}}
}

func (a *auditor) audit(s *Schedule) error {
	a.size[Temp] = s.Temp
	if s.Temp > max(a.tuning.temp, a.Ranks*a.Width) {
		return fmt.Errorf("too much Temp: %d bytes", s.Temp)
	}
	if s.Temp > 0 && varies(a.Kind) && (!a.Swaps || !a.InPlace) {
		return errors.New("a v form uses Temp")
	}
	for i := range s.Steps {
		if err := a.step(&s.Steps[i]); err != nil {
			return fmt.Errorf("step %d: %w", i, err)
		}
	}
	return nil
}

func (a *auditor) step(step *Step) error {
	if n := max(len(step.Sends), len(step.Recvs)); n > max(a.tuning.window, rounds(a.Ranks)) {
		return fmt.Errorf("too many messages: %d", n)
	}
	if len(step.Sends)+len(step.Recvs)+len(step.Folds) == 0 {
		return errors.New("nothing to do")
	}
	if err := errors.Join(a.messages(step.Sends, &a.sent, false), a.messages(step.Recvs, &a.received, true)); err != nil {
		return err
	}
	for i := range step.Folds {
		f := &step.Folds[i]
		if err := a.span(&f.Dst, true); err != nil {
			return err
		}
		if f.Dst.Len() > max(a.tuning.segment, a.Width) && !varies(a.Kind) {
			return fmt.Errorf("fold to %v is too long", f.Dst)
		}
		if len(f.Srcs) == 0 || len(f.Srcs) > 1 && !a.Kind.Reduces() {
			return fmt.Errorf("fold of %d sources", len(f.Srcs))
		}
		for i := range f.Srcs {
			if err := a.span(&f.Srcs[i], false); err != nil {
				return err
			}
			if f.Srcs[i].Len() != f.Dst.Len() {
				return fmt.Errorf("fold of %v to %v: lengths differ", f.Srcs[i], f.Dst)
			}
		}
	}
	return nil
}

func (a *auditor) messages(list []Message, f *flow, written bool) error {
	for i := range list {
		m := &list[i]
		if m.Peer < 0 || m.Peer >= a.Ranks || m.Peer == a.Rank {
			return fmt.Errorf("bad peer %d", m.Peer)
		}
		if err := a.span(&m.Span, written); err != nil {
			return err
		}
		f.messages++
		f.bytes += m.Len()
	}
	return nil
}

func (a *auditor) span(s *Span, written bool) error {
	size, parts := a.size[s.Space], 1
	if s.Space != Temp && varies(a.Kind) {
		lengths := [...][]int{Send: a.Sends, Recv: a.Recvs}[s.Space]
		if parts = len(lengths); uint(s.Part) < uint(parts) {
			size = lengths[s.Part]
		}
		if s.Len() < size && (a.Kind != transport.Alltoallv || !a.Swaps) {
			return fmt.Errorf("%v is not a whole part", *s)
		}
	}
	switch {
	case uint(s.Part) >= uint(parts) || s.Lo < 0 || s.Hi > size:
		return fmt.Errorf("%v is out of bounds", *s)
	case s.Lo >= s.Hi:
		return fmt.Errorf("%v is empty", *s)
	case a.Width > 1 && (s.Lo%a.Width != 0 || s.Hi%a.Width != 0):
		return fmt.Errorf("%v cuts an element", *s)
	case written && s.Space == Send && !a.InPlace:
		return fmt.Errorf("%v writes to Send", *s)
	}
	return nil
}
