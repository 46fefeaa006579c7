package engine

import (
	"github.com/gorun-hpc/gorun/internal/elem"
	"github.com/gorun-hpc/gorun/transport"
)

// frameKind says what a frame is for. transfer.go shows how they follow each other.
type frameKind uint8

const (
	frameEager frameKind = iota // a whole message

	// From the sender of a rendezvous.
	frameOffer      // a message waits; the payload describes it to the Mover via
	frameEnclosed   // an offer whose payload is the whole message
	frameReady      // the stream that fills it has finished
	frameWithdraw   // forget the offer, unless it has been matched
	frameData       // the next bytes
	framePushed     // the sender has copied it
	frameNotPushed  // the sender's Mover declined
	frameSendFailed // the payload says why

	// From its receiver.
	frameAccept     // push it to where the payload describes, or with no Mover send frameData
	frameTaken      // the receiver has copied it, or with no Mover needs no more of it
	frameWithdrawn  // the offer is forgotten
	frameRecvFailed // the payload says why

	frameRevoke  // the sender has given the group up, and touches no peer's buffers
	frameClosed  // the sender has closed the group, and says no more about it
	frameNotice  // the payload is for the Listener via
	frameInquiry // the sender wants to hear when the group is closed

	// Of the vigil. A peer goes in place of the serial.
	frameWatching // the receiver is the sender's ward
	frameWard     // the sender's ward is that peer
	frameDied     // that peer has died
)

// urgent reports whether the peer has to answer even if it has no request
// open, and so no reason to poll.
func (k frameKind) urgent() bool {
	return k == frameWithdraw || k == frameRevoke || k == frameNotice ||
		k == frameInquiry || k == frameWatching || k == frameDied
}

func (k frameKind) fromReceiver() bool { return frameAccept <= k && k <= frameRecvFailed }

// A frame is a transport.Header with its fields. It stays packed, so that it
// travels in three registers.
//
//	A  element type (32 bits), group (32)
//	B  tag (32), serial (32)
//	C  kind (7), flag (1), carrier (8), size (48)
type frame transport.Header

// newFrame returns a frame about the rendezvous that its sender numbered serial.
func newFrame(kind frameKind, via carrierID, serial uint32) frame {
	return frame{B: uint64(serial) << 32, C: uint64(kind) | uint64(via)<<8}
}

// announcing adds the envelope of a message.
func (f frame) announcing(b *Buffer, tag int) frame {
	return frame{A: f.A | uint64(b.Type), B: f.B | uint64(tag), C: f.C | uint64(b.Len())<<16}
}

// about adds the receiver's id for the group.
func (f frame) about(id groupID) frame {
	f.A |= uint64(id) << 32
	return f
}

// flagged says, in an offer, that the buffer is ready, and in a revocation, that
// a peer failed.
func (f frame) flagged(flag bool) frame {
	if flag {
		f.C |= 1 << 7
	}
	return f
}

func (f frame) kind() frameKind { return frameKind(f.C) &^ (1 << 7) }
func (f frame) via() carrierID  { return carrierID(f.C >> 8) }
func (f frame) flag() bool      { return f.C>>7&1 != 0 }
func (f frame) group() groupID  { return groupID(f.A >> 32) }
func (f frame) serial() uint32  { return uint32(f.B >> 32) }

func (f frame) envelope(source int) envelope {
	return envelope{source: source, tag: int(uint32(f.B)), size: int(f.C >> 16), elem: elem.Type(f.A)}
}

// Frame implements transport.Receiver.
func (l *link) Frame(from int, h transport.Header, payload []byte) bool {
	e, f := l.carrier.engine, frame(h)
	switch f.kind() {
	case frameEager, frameOffer, frameEnclosed:
		g := e.group(f.group())
		if g == nil || g.closed {
			break // the sender of an offer has been told so, or will inquire
		}
		source, _ := g.rankOf(from)
		if g.members[source].interest != known {
			g.meet(source)
		}
		switch {
		case f.kind() == frameEager:
			g.arrive(f.envelope(source), payload, nil)
		case f.kind() == frameEnclosed:
			g.arrive(f.envelope(source), payload, g.hearOffer(source, f, nil))
		default:
			g.arrive(f.envelope(source), nil, g.hearOffer(source, f, payload))
		}
	case frameRevoke, frameClosed, frameInquiry:
		e.hear(word{from, f, string(payload)})
	case frameWatching, frameWard, frameDied:
		e.hearVigil(from, f)
	case frameNotice:
		e.carriers[f.via()].listener.Notice(from, payload)
	default:
		// A transfer that is not found has ended here while the frame travelled.
		if t := e.transfers[transferID{from, f.serial(), f.kind().fromReceiver()}]; t != nil {
			return t.hear(f, payload)
		}
	}
	return true
}
