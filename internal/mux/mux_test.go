package mux

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
)

const testStreams = 4

func connected(t *testing.T) (a, b *Session, cut func()) {
	fromA, toB := io.Pipe()
	fromB, toA := io.Pipe()
	cut = func() { _, _ = toA.Close(), toB.Close() }
	t.Cleanup(cut)
	return New(fromB, toB, testStreams), New(fromA, toA, testStreams), cut
}

func TestStreamsCarryTheirOwnBytesBothWays(t *testing.T) {
	a, b, _ := connected(t)
	var all sync.WaitGroup
	for i := range 2 * testStreams {
		from, to := a.Stream(i/2), b.Stream(i/2)
		if i%2 == 1 {
			from, to = to, from
		}
		data := make([]byte, i*(Window/2+1))
		_, _ = rand.NewChaCha8([32]byte{byte(i)}).Read(data)
		all.Go(func() { _ = from.Send(bytes.NewReader(data)) })
		all.Go(func() {
			if got, err := io.ReadAll(to); err != nil || !bytes.Equal(got, data) {
				t.Errorf("got %d bytes, %v; want the %d sent", len(got), err, len(data))
			}
		})
	}
	all.Wait()
}

func TestUnreadStreamStopsOnlyItsWriter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b, cut := connected(t)
		written := make(chan int, 1)
		go func() {
			n, _ := a.Stream(0).Write(make([]byte, 2*Window))
			written <- n
		}()
		synctest.Wait()
		go func() { _ = a.Stream(1).Send(bytes.NewReader(make([]byte, 2*Window))) }()
		if n, err := io.Copy(io.Discard, b.Stream(1)); n != 2*Window || err != nil {
			t.Errorf("the other stream gave %d bytes, %v", n, err)
		}
		cut()
		if n := <-written; n != Window {
			t.Errorf("wrote %d bytes, want a window", n)
		}
		if n, err := io.Copy(io.Discard, b.Stream(0)); n != Window || !errors.Is(err, ErrEnded) {
			t.Errorf("after the end, read %d bytes, %v", n, err)
		}
	})
}

func TestCloseEndsWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, _, _ := connected(t)
		st, results := a.Stream(0), make(chan error)
		for _, call := range []func([]byte) (int, error){st.Read, st.Write} {
			go func() {
				_, err := call(make([]byte, Window+1))
				results <- err
			}()
		}
		synctest.Wait()
		_ = st.Close()
		for range 2 {
			if err := <-results; !errors.Is(err, io.ErrClosedPipe) {
				t.Errorf("got %v", err)
			}
		}
	})
}

func wire(frames ...frame) (b []byte) {
	for _, f := range frames {
		b = f.appendTo(b)
	}
	return b
}

// received returns a session that has read all of input.
func received(input []byte) *Session {
	s := &Session{limit: testStreams, w: io.Discard, streams: map[uint32]*Stream{}}
	s.receive(bytes.NewReader(input))
	return s
}

var (
	full    = frame{kindData, 0, maxDataBytes, make([]byte, maxDataBytes)}
	garbles = map[string][]byte{
		"text":             []byte("Last login: today"),
		"oversized data":   wire(frame{kind: kindData, count: maxDataBytes + 1}),
		"oversized credit": wire(frame{kind: kindCredit, count: 1 << 31}),
		"unearned credit":  wire(frame{kind: kindCredit, count: 1}),
		"no such stream":   wire(frame{kind: kindEnd, stream: testStreams}),
		"data after end":   wire(frame{kind: kindEnd}, frame{kindData, 0, 1, []byte{1}}),
		"two ends":         wire(frame{kind: kindEnd}, frame{kind: kindEnd}),
	}
)

func TestBrokenRulesEndTheSession(t *testing.T) {
	window := wire(slices.Repeat([]frame{full}, Window/maxDataBytes)...)
	if err := received(window).err; !errors.Is(err, ErrEnded) {
		t.Errorf("a full window: %v", err)
	}
	if err := received(full.appendTo(window)).err; !errors.Is(err, ErrGarbled) {
		t.Errorf("more than a window: %v", err)
	}
	for name, input := range garbles {
		if err := received(input).err; !errors.Is(err, ErrGarbled) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func FuzzReceive(f *testing.F) {
	f.Add(wire(frame{kindData, 1, 3, []byte("abc")}, frame{kind: kindCredit}, frame{kind: kindEnd, stream: 1}))
	for _, input := range garbles {
		f.Add(input)
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		if frame, err := readFrame(bytes.NewReader(input), new([maxDataBytes]byte)); err == nil && !bytes.HasPrefix(input, wire(frame)) {
			t.Errorf("read %+v", frame)
		}
		s, total := received(input), 0
		if !errors.Is(s.err, ErrEnded) && !errors.Is(s.err, ErrGarbled) || len(s.streams) > testStreams {
			t.Errorf("%d streams, %v", len(s.streams), s.err)
		}
		for _, st := range s.streams {
			data, err := io.ReadAll(st)
			if total += len(data); len(data) > Window || total > len(input) || st.credit > Window || st.ended != (err == nil) {
				t.Errorf("stream %d gave %d bytes, %v, with credit %d", st.number, len(data), err, st.credit)
			}
		}
	})
}
