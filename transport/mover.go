package transport

// Descriptor tells a peer how to reach a buffer. Only the Mover that made it
// can read it. It is at most [MinPayload] bytes long.
type Descriptor []byte

// Mover copies between a local buffer and a peer's, without frames in between.
// Either end of a message can do the copying.
type Mover interface {
	Transport
	// Describe appends to d what peer needs to reach b, or reports false if
	// this Mover cannot or should not carry b.
	Describe(d Descriptor, peer int, b Buffer) (Descriptor, bool)
	// Pulls reports whether this rank, as the receiver, should copy from the
	// buffer that peer described. If not, it describes its own for peer to push to.
	Pulls(peer int, remote Descriptor) bool
	// Move starts a copy. Its task may end with [ErrDeclined].
	Move(m Move) Task
}

// Move is one copy of Local.Len() bytes.
type Move struct {
	Peer   int
	Local  Buffer
	Remote Descriptor // valid until the task is done
	Push   bool       // from Local to Remote, and not the other way
}
