package bootstrap

import (
	"encoding/binary"
	"fmt"
	"io"
)

// A frame is a version byte, a kind byte, a little-endian 32-bit length and a
// body of that length. The version stays first in every version, so that a
// program and a gorun that do not match can tell.
const (
	wireVersion = 2
	headerBytes = 6
)

type kind uint8

// A rank asks, and the launcher answers. A rank has one question open at a time.
const (
	kindHello     kind = iota + 1 // rank: empty
	kindWelcome                   // launcher: the rank's number, and the machine of each rank
	kindExchange                  // rank: its part
	kindPart                      // launcher: a part; one frame for each rank, in order
	kindLeft                      // launcher: the rank that will send no part
	kindBlame                     // rank: a peer; not answered
	kindRefused                   // launcher: why it has stopped listening, as text
	kindChallenge                 // launcher: random bytes, in answer to a hello
	kindProof                     // rank: their MAC under the secret, which earns the welcome
	kindArrival                   // rank, to a rank 0 that gathers the job: its size, and this machine
	kindAdmission                 // rank 0: all have come; what the job's secret is made from
	kindReceipt                   // rank, to a rank 0 that serves it: empty, after each round; not answered
)

type frame struct {
	kind kind
	body []byte
}

// A protocolError is a frame that breaks the rules, as opposed to a connection
// that has ended.
type protocolError string

func (e protocolError) Error() string { return string(e) }

func rankFrame(k kind, rank int) frame {
	return frame{k, binary.LittleEndian.AppendUint32(nil, uint32(rank))}
}

// rank undoes rankFrame for a job of the given size.
func (f frame) rank(size int) (int, error) {
	if len(f.body) != 4 || binary.LittleEndian.Uint32(f.body) >= uint32(size) {
		return 0, protocolError(fmt.Sprintf("a frame of kind %d names none of the %d ranks", f.kind, size))
	}
	return int(binary.LittleEndian.Uint32(f.body)), nil
}

func (f frame) unexpected() error {
	return protocolError(fmt.Sprintf("a frame of kind %d came out of turn", f.kind))
}

// writeTo calls Write once, so frames from several goroutines do not mix.
func (f frame) writeTo(w io.Writer) error {
	wire := append(make([]byte, 0, headerBytes+len(f.body)), wireVersion, byte(f.kind))
	wire = binary.LittleEndian.AppendUint32(wire, uint32(len(f.body)))
	_, err := w.Write(append(wire, f.body...))
	return err
}

func readFrame(r io.Reader, maxBytes uint32) (frame, error) {
	var header [headerBytes]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return frame{}, err
	}
	if header[0] != wireVersion {
		return frame{}, protocolError(fmt.Sprintf(
			"wire version %d met version %d: build gorun and the program from the same release", header[0], wireVersion))
	}
	length := binary.LittleEndian.Uint32(header[2:])
	if length > maxBytes {
		return frame{}, protocolError(fmt.Sprintf("a frame of %d bytes; the most is %d", length, maxBytes))
	}
	f := frame{kind(header[1]), make([]byte, length)}
	_, err := io.ReadFull(r, f.body)
	return f, err
}
