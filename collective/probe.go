package collective

import (
	"context"

	"github.com/gorun-hpc/gorun/internal/engine"
	"github.com/gorun-hpc/gorun/internal/errs"
)

// Probe waits for a message that matches source and tag, and describes it without
// receiving it. The next receive with the Status's Source and Tag gets it, unless its
// sender cancels it. Goroutines that share a source and a tag need [Comm.Claim].
func (c *Comm) Probe(ctx context.Context, source, tag int) (Status, error) {
	status, err := nullStatus, c.checkEnvelope(source, tag, true)
	if err == nil && source != ProcNull {
		status, err = c.group.Probe(ctx, source, tag)
	}
	if err != nil {
		return Status{}, messageFailed("Probe from", source, tag, err)
	}
	return Status(status), nil
}

// Iprobe is a Probe that does not wait, and reports whether there is a message. A loop
// that calls it will see one that has been sent, or fail if none can come any more.
func (c *Comm) Iprobe(source, tag int) (Status, bool, error) {
	status, found, err := nullStatus, true, c.checkEnvelope(source, tag, true)
	if err == nil && source != ProcNull {
		status, found, err = c.group.Iprobe(source, tag)
	}
	if err != nil {
		return Status{}, false, messageFailed("Iprobe from", source, tag, err)
	}
	return Status(status), found, nil
}

// Message is a message that has been claimed: no probe or receive can match it any
// more, and one call of its own Recv or Irecv takes it. Closing its Comm discards it.
//
// Until then its sender may have to wait, and may still cancel the send or close.
// The receive then fails with ErrPeerFailed.
type Message struct {
	Status
	claim *engine.Claim // nil from ProcNull
}

// Claim is a Probe that keeps the message for its caller, as MPI_Mprobe does. It
// takes the message that a Recv in its place would.
func (c *Comm) Claim(ctx context.Context, source, tag int) (*Message, error) {
	var claim *engine.Claim
	status, err := nullStatus, c.checkEnvelope(source, tag, true)
	if err == nil && source != ProcNull {
		claim, status, err = c.group.Claim(ctx, source, tag)
	}
	if err != nil {
		return nil, messageFailed("Claim from", source, tag, err)
	}
	return &Message{Status(status), claim}, nil
}

// Iclaim is a Claim that does not wait, and reports whether there is a message.
func (c *Comm) Iclaim(source, tag int) (*Message, bool, error) {
	var claim *engine.Claim
	status, err := nullStatus, c.checkEnvelope(source, tag, true)
	if err == nil && source != ProcNull {
		if claim, status, err = c.group.Iclaim(source, tag); claim == nil && err == nil {
			return nil, false, nil
		}
	}
	if err != nil {
		return nil, false, messageFailed("Iclaim from", source, tag, err)
	}
	return &Message{Status(status), claim}, true, nil
}

var errUnclaimed = errs.Invalidf("the message did not come from Claim or Iclaim")

// Recv stores m at the start of b, as [Comm.Recv] would. If b is refused with
// ErrInvalid, or ctx has already ended, m stays claimed.
func (m *Message) Recv(ctx context.Context, b Buffer) (Status, error) {
	if !m.claimed() {
		return Status{}, failed("Recv", errUnclaimed)
	}
	var status engine.Status
	err := b.err
	switch {
	case err != nil:
	case m.claim == nil:
		status = nullStatus
	default:
		status, err = m.claim.Recv(ctx, &b.data)
	}
	if err != nil {
		err = messageFailed("Recv from", m.Source, m.Tag, err)
	}
	return Status(status), err
}

// Irecv starts a Recv. Any error comes from Wait.
func (m *Message) Irecv(b Buffer) *Request {
	if !m.claimed() {
		return (*Request)(engine.Finished(engine.Status{}, failed("Irecv", errUnclaimed)))
	}
	r, err := (*engine.Request)(nullRequest), b.err
	if err == nil && m.claim != nil {
		r, err = m.claim.Irecv(&b.data)
	}
	return started(r, "Irecv from", m.Source, m.Tag, err)
}

func (m *Message) claimed() bool { return m != nil && (m.claim != nil || m.Source == ProcNull) }
