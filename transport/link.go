package transport

// Header is the fixed part of a frame. Its meaning is the engine's business. It
// is not an array, because a struct is passed in registers.
type Header struct{ A, B, C uint64 }

// Bounds on [Limits.Payload].
const (
	MinPayload = 1 << 10
	MaxPayload = 64 << 10
)

// Limits holds the sizes that suit a Link.
type Limits struct {
	// Payload is the most that one frame carries.
	Payload int
	// Eager is the largest message worth sending before it is matched. It is
	// at most Payload.
	Eager int
}

// Link carries frames. Between two ranks they arrive once, whole and in order.
// Each peer is served by the first Link that reaches it. Its Close may wait for a
// peer to take the last frames, but only if it has [Env.Wake] called there.
type Link interface {
	Transport
	// Reaches reports whether the link leads to peer, which may be this rank.
	// Both ends agree, and the answer never changes.
	Reaches(peer int) bool
	Limits() Limits
	// Send copies a frame on its way, or reports false if there is no room for
	// it now. A frame that was taken arrives even if this end then closes.
	Send(peer int, h Header, payload []byte) bool
	// Nudge has [Env.Wake] called at peer, armed or not, once the frames
	// already sent can be polled there.
	Nudge(peer int)
	// Poll hands r a bounded number of the frames that have arrived, and
	// reports whether r took anything.
	Poll(r Receiver) bool
	// Died reports whether peer is known to have died, which may be before Poll
	// says so. Unlike the other methods, it may be called from any goroutine.
	Died(peer int) bool
	// Arm asks for a call to [Env.Wake] when a frame next arrives, or room
	// appears where a Send, before Arm or after it, found none. The engine polls
	// once more before it sleeps, so what came earlier needs no call. A peer's
	// leaving needs one whether the link is armed or not. Spare calls are harmless.
	Arm()
}

// Receiver takes what a Link delivers. Its methods may call Send and Nudge.
type Receiver interface {
	// Frame delivers a frame, whose payload is valid during the call only. If
	// it reports false, a later Poll delivers the same frame again.
	Frame(peer int, h Header, payload []byte) bool
	// Left reports, once and after peer's last frame, that peer has closed its
	// end or has died. One that cannot be reached counts as dead. why, unless it
	// is nil, says what the link saw, in a clause that calls the peer "it".
	//
	// A link that connects on first use need only report the peers that it has
	// been given a frame for, or has had one from.
	Left(peer int, died bool, why error)
}

// Streamer is implemented by a Link that can carry long runs of bytes without
// copying them. It touches the engine's buffers only during a call, so a transfer
// can be given up at any point between two.
type Streamer interface {
	Link
	// Stream sends the first n bytes of data, which is not empty. If n is 0 there
	// was no room, as when Send reports false. The bytes keep their place among
	// the frames to peer, and arrive as frames with header h, cut anywhere, unless
	// the Receiver is a [Placer] and has a place for them.
	Stream(peer int, h Header, data []byte) (n int)
}

// Placer is implemented by a Receiver that lets a [Streamer] write to its buffers.
type Placer interface {
	Receiver
	// Place returns where the next bytes that peer streamed with h belong, or nil
	// to get them as a frame. The link may write to it until it next calls the
	// Receiver or Poll returns, and writes nothing but those bytes.
	Place(peer int, h Header) []byte
	// Placed follows a Place at once if n bytes, at least 1, have been put there.
	Placed(peer int, h Header, n int)
}
