package host

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/gorun-hpc/gorun/transport"
)

// On a connection, a frame is its kind and the length of its payload in 4 bytes each,
// then the three words of its transport.Header, all little-endian, then the payload.
const frameHeaderBytes = 32

type frameKind uint32

const (
	wholeFrame   frameKind = iota + 1 // from Send
	streamFrame                       // from Stream, and so delivered in any pieces
	goodbyeFrame                      // the last, from a rank that closes
)

const (
	// maxStreamFrame is long, so that system calls are few, but bounds what is copied
	// when the kernel takes only a part.
	maxStreamFrame = 256 << 10
	// readAhead is how much is read beyond the frame at hand. It may turn out to be
	// part of a stream, and then costs a copy.
	readAhead  = 16 << 10
	inboxBytes = frameHeaderBytes + transport.MaxPayload + readAhead
)

var goodbye = [frameHeaderBytes]byte(appendFrameHeader(nil, goodbyeFrame, 0, transport.Header{A: 0xb4e, B: 0xb4e, C: 0xb4e}))

func appendFrameHeader(b []byte, kind frameKind, length int, h transport.Header) []byte {
	b = binary.LittleEndian.AppendUint32(b, uint32(kind))
	b = binary.LittleEndian.AppendUint32(b, uint32(length))
	b = binary.LittleEndian.AppendUint64(b, h.A)
	b = binary.LittleEndian.AppendUint64(b, h.B)
	return binary.LittleEndian.AppendUint64(b, h.C)
}

var (
	errGoodbye = errors.New("the peer has said goodbye")
	errRefused = errors.New("the receiver has refused a frame")
)

// An inbox cuts the bytes of a connection into frames.
type inbox struct {
	buffer     []byte // of inboxBytes, or nil while nothing is held
	start, end int    // of the bytes that are held

	// The frame at hand, whose header has been taken off.
	kind   frameKind // 0 between frames
	header transport.Header
	length int // of the payload that has not been delivered
}

func (in *inbox) held() int { return in.end - in.start }

// space returns where to read to.
func (in *inbox) space() []byte {
	if in.start > 0 {
		in.start, in.end = 0, copy(in.buffer, in.buffer[in.start:in.end])
	}
	return in.buffer[in.end:min(in.length+readAhead, len(in.buffer))]
}

// placeable reports whether the next bytes to be read belong to a stream.
func (in *inbox) placeable() bool { return in.kind == streamFrame && in.held() == 0 }

// delivered moves past n bytes of the frame at hand.
func (in *inbox) delivered(n int) {
	if in.length -= n; in.length == 0 {
		in.kind = 0
	}
}

// deliver hands r all that it can of what is held. Any error but errRefused is the end
// of the connection.
func (in *inbox) deliver(peer int, r transport.Receiver) (moved bool, _ error) {
	for {
		if in.kind == 0 {
			if in.held() < frameHeaderBytes {
				return moved, nil
			}
			if err := in.begin(); err != nil {
				return moved, err
			}
		}
		n := in.length
		if in.kind == streamFrame {
			n = max(min(n, in.held(), transport.MaxPayload), 1)
		}
		if in.held() < n {
			return moved, nil
		}
		if !r.Frame(peer, in.header, in.buffer[in.start:in.start+n]) {
			return moved, errRefused
		}
		moved = true
		in.start += n
		in.delivered(n)
	}
}

func (in *inbox) begin() error {
	b := (*[frameHeaderBytes]byte)(in.buffer[in.start:])
	kind, length := frameKind(binary.LittleEndian.Uint32(b[0:])), binary.LittleEndian.Uint32(b[4:])
	switch {
	case kind == wholeFrame && length <= transport.MaxPayload:
	case kind == streamFrame && length <= maxStreamFrame && length > 0:
	case *b == goodbye:
		return errGoodbye
	default:
		return fmt.Errorf("it sent a malformed frame, of kind %d and %d bytes", kind, length)
	}
	in.start += frameHeaderBytes
	in.kind, in.length = kind, int(length)
	in.header = transport.Header{
		A: binary.LittleEndian.Uint64(b[8:]), B: binary.LittleEndian.Uint64(b[16:]), C: binary.LittleEndian.Uint64(b[24:]),
	}
	return nil
}
