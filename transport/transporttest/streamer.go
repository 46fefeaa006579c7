package transporttest

import (
	"bytes"
	"slices"

	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/internal/ranktest"
	"github.com/gorun-hpc/gorun/transport"
)

const poison = 0xa5

var streamHeader = transport.Header{A: ^uint64(0), B: 1, C: 2}

// A basin takes a stream from one peer, between numbered frames.
type basin struct {
	*station
	want    []byte
	got     int
	marks   []int // how much had been streamed before each frame
	placed  int
	calls   int
	offered []byte // all that Place has to give, which is poison between calls
}

func (b *basin) take(p []byte) {
	if !bytes.HasPrefix(b.want[b.got:], p) {
		b.rig.Fatalf("the %d bytes at %d of a stream are wrong", len(p), b.got)
	}
	b.got += len(p)
}

// Frame refuses some pieces of the stream.
func (b *basin) Frame(from int, h transport.Header, payload []byte) bool {
	if h != streamHeader {
		if mark := b.marks[b.received[from]]; b.got != mark {
			b.rig.Fatalf("a frame sent after %d bytes of a stream came after %d", mark, b.got)
		}
		return b.station.Frame(from, h, payload)
	}
	if len(payload) > b.Limits().Payload {
		b.rig.Fatalf("a piece of a stream has %d bytes", len(payload))
	}
	if b.calls++; b.calls%3 == 0 {
		return false
	}
	b.take(payload)
	return true
}

// Place offers no room, a little or plenty, by turns.
func (b *basin) Place(_ int, h transport.Header) []byte {
	if h != streamHeader {
		b.rig.Fatalf("Place was called for %x, which was not streamed", h)
	}
	b.calls++
	return b.offered[:[]int{0, 1, 5000, len(b.offered), len(b.offered)}[b.calls%5]]
}

func (b *basin) Placed(_ int, _ transport.Header, n int) {
	b.take(b.offered[:n])
	b.placed += n
	copy(b.offered, bytes.Repeat([]byte{poison}, n))
}

func streamsArrive(r *rig, stations []*station) {
	from := stations[0]
	streamer, ok := from.Link.(transport.Streamer)
	if !ok {
		r.Skip("it is no Streamer")
	}
	clean := bytes.Repeat([]byte{poison}, 300_000)
	to := &basin{station: stations[1], want: ranktest.Pattern(elem.TypeUint8, 8<<20, 1), offered: slices.Clone(clean)}
	sent, calls := 0, 0
	// stream reports whether there was room.
	stream := func() bool {
		calls++
		data := slices.Clone(to.want[sent:min(sent+[]int{1, 70_001, 1 << 20, 300_000}[calls%4], len(to.want))])
		n := streamer.Stream(1, streamHeader, data)
		clear(data) // the link may not come back to it
		if sent += n; calls%3 == 0 && from.send(1) {
			to.marks = append(to.marks, sent)
		}
		return n > 0
	}
	r.until("the stream arrives", func() bool {
		for sent < len(to.want) && stream() {
			// Fill the link, so that it takes a part of something.
		}
		from.Poll(from)
		before := to.got
		if moved := to.Poll(to); to.got > before && !moved {
			r.Fatal("Poll does not report that bytes of a stream were taken")
		}
		if !bytes.Equal(to.offered, clean) {
			r.Fatal("the link wrote more to a place than it reported")
		}
		return to.got == len(to.want) && to.received[0] == from.sent[1]
	})
	if to.placed == 0 {
		r.Error("nothing was placed")
	}
}
