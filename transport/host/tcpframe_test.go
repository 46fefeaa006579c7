package host

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gorun-hpc/gorun/transport"
)

// A transcript is a Receiver that refuses every third frame, and joins the pieces of streams.
type transcript struct {
	transport.Receiver
	in    *inbox
	calls int
	text  strings.Builder
}

func (s *transcript) Frame(_ int, h transport.Header, payload []byte) bool {
	if s.calls++; s.calls%3 == 0 {
		return false
	}
	s.text.Write(payload)
	if len(payload) == s.in.length {
		fmt.Fprint(&s.text, h)
	}
	return len(payload) <= transport.MaxPayload
}

// transcribe is what an inbox should make of wire.
func transcribe(wire []byte) string {
	var text strings.Builder
	for len(wire) >= frameHeaderBytes {
		var head struct {
			Kind   frameKind
			Length uint32
			transport.Header
		}
		_, _ = binary.Decode(wire, binary.LittleEndian, &head) // it is long enough
		if [frameHeaderBytes]byte(wire) == goodbye {
			return text.String() + "goodbye"
		}
		stream := head.Kind == streamFrame && 0 < head.Length && head.Length <= maxStreamFrame
		if !stream && (head.Kind != wholeFrame || head.Length > transport.MaxPayload) {
			return text.String() + "malformed"
		}
		if wire = wire[frameHeaderBytes:]; len(wire) < int(head.Length) {
			if stream {
				text.Write(wire)
			}
			break
		}
		fmt.Fprintf(&text, "%s%v", wire[:head.Length], head.Header)
		wire = wire[head.Length:]
	}
	return text.String()
}

// FuzzTCPFrames checks that what is made of any bytes does not depend on how they are cut.
func FuzzTCPFrames(f *testing.F) {
	frame := func(kind frameKind, length int) []byte {
		return append(appendFrameHeader(nil, kind, length, transport.Header{A: 1, B: 2, C: 3}), strings.Repeat("0123456", length)[:length]...)
	}
	for _, cut := range []uint16{0, 30, 60_000} {
		f.Add(slices.Concat(frame(wholeFrame, 0), frame(streamFrame, 40), frame(wholeFrame, 9), goodbye[:], frame(wholeFrame, 1)), cut)
		f.Add(slices.Concat(frame(wholeFrame, 3), frame(7, 3)), cut)
	}
	f.Add(slices.Concat(frame(wholeFrame, 5), frame(wholeFrame, transport.MaxPayload), frame(streamFrame, 90_000)), uint16(65_535))
	f.Fuzz(func(t *testing.T, wire []byte, cut uint16) {
		want := transcribe(wire)
		in := &inbox{buffer: make([]byte, inboxBytes)}
		got := &transcript{in: in}
		var err error
		for len(wire) > 0 && err == nil {
			n := copy(in.space(), wire[:min(len(wire), 1+int(cut))])
			if n == 0 {
				t.Fatal("the inbox has no space")
			}
			in.end, wire = in.end+n, wire[n:]
			for err = errRefused; errors.Is(err, errRefused); {
				_, err = in.deliver(0, got)
			}
		}
		if errors.Is(err, errGoodbye) {
			got.text.WriteString("goodbye")
		} else if err != nil {
			got.text.WriteString("malformed")
		}
		if got.text.String() != want {
			t.Errorf("got %.300q, want %.300q", got.text.String(), want)
		}
	})
}
