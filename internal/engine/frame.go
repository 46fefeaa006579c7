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
	frameReady      // the stream that fills it has finished
	frameWithdraw   // forget the offer, unless it has been matched
	frameData       // the next bytes
	framePushed     // the sender has copied it
	frameNotPushed  // the sender's Mover declined
	frameSendFailed // the payload says why

	// From its receiver.
	frameAccept     // push it to where the payload describes, or with no Mover send frameData
	frameTaken      // the receiver has copied it, or with no Mover has rejected it
	frameWithdrawn  // the offer is forgotten
	frameRecvFailed // the payload says why

	frameRevoke // the sender has given the group up, and touches no peer's buffers
	frameNotice // the payload is for the Listener via
)

// urgent reports whether the peer has to answer even if it has no request
// open, and so no reason to poll.
func (k frameKind) urgent() bool {
	return k == frameWithdraw || k == frameRevoke || k == frameNotice
}

func (k frameKind) fromReceiver() bool { return frameAccept <= k && k <= frameRecvFailed }

// A frame is a transport.Header unpacked.
type frame struct {
	kind   frameKind
	elem   elem.Type
	via    carrierID
	flag   bool // in an offer, that the buffer is ready; in a revoke, that a peer failed
	tag    int32
	serial uint32 // the sender's number for a rendezvous
	size   int
}

func (f frame) header() transport.Header {
	first := uint64(f.kind) | uint64(f.elem)<<8 | uint64(f.via)<<16
	if f.flag {
		first |= 1 << 24
	}
	return transport.Header{first, uint64(f.tag) | uint64(f.serial)<<32, uint64(f.size)}
}

func (f *frame) unpack(h *transport.Header) {
	f.kind, f.elem, f.via = frameKind(h[0]), elem.Type(h[0]>>8), carrierID(h[0]>>16)
	f.flag = h[0]>>24&1 != 0
	f.tag, f.serial = int32(h[1]), uint32(h[1]>>32)
	f.size = int(h[2])
}

// Frame implements transport.Receiver.
func (l *link) Frame(from int, h transport.Header, payload []byte) bool {
	e := l.carrier.engine
	var f frame
	f.unpack(&h)
	switch f.kind {
	case frameEager, frameOffer:
		e.world.arrive(from, &f, payload)
	case frameRevoke:
		e.world.hearRevoke(from, f.flag, string(payload))
	case frameNotice:
		e.carriers[f.via].listener.Notice(from, payload)
	default:
		// A transfer that is not found has ended here while the frame travelled.
		if t := e.transfers[transferID{from, f.serial, f.kind.fromReceiver()}]; t != nil {
			return t.hear(&f, payload)
		}
	}
	return true
}
