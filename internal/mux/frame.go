package mux

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// A frame is a kind byte, then a stream's number and a count, each of 32 bits and
// little-endian. Only a data frame has a body.
const (
	headerBytes  = 9
	maxDataBytes = 32 << 10 // so that a busy stream keeps the others waiting only briefly
)

type kind uint8

// The kinds are not ASCII, so that stray text is never taken for a frame.
const (
	kindData   kind = 0x81 + iota // count bytes follow
	kindCredit                    // the reader has made room for count more
	kindEnd                       // no more data will come; count is 0
)

// ErrGarbled is what a session's error matches if the peer has broken the rules.
var ErrGarbled = errors.New("the connection is garbled")

func garbledf(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrGarbled, fmt.Sprintf(format, args...))
}

type frame struct {
	kind          kind
	stream, count uint32
	data          []byte
}

func (f frame) appendTo(wire []byte) []byte {
	wire = binary.LittleEndian.AppendUint32(append(wire, byte(f.kind)), f.stream)
	return append(binary.LittleEndian.AppendUint32(wire, f.count), f.data...)
}

// readFrame returns a frame whose data is in buffer.
func readFrame(r io.Reader, buffer *[maxDataBytes]byte) (frame, error) {
	header := buffer[:headerBytes]
	if _, err := io.ReadFull(r, header); err != nil {
		return frame{}, err
	}
	f := frame{kind: kind(header[0]), stream: binary.LittleEndian.Uint32(header[1:]), count: binary.LittleEndian.Uint32(header[5:])}
	switch {
	case f.kind == kindData && f.count <= maxDataBytes:
		f.data = buffer[:f.count]
		_, err := io.ReadFull(r, f.data)
		return f, err
	case f.kind == kindCredit && f.count <= Window, f.kind == kindEnd && f.count == 0:
		return f, nil
	}
	return f, garbledf("%q starts no frame", header)
}
