package collective

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/gorun-hpc/gorun/internal/engine"
	"github.com/gorun-hpc/gorun/internal/errs"
)

// These are far from -1, so that rank-1 on rank 0 is an error and not a wildcard.
const (
	// AnySource as a source matches a message from any rank. Once all other
	// ranks have closed, waiting for one fails with ErrPeerFailed. So does
	// polling for one with Test, Iprobe or Iclaim, two seconds later.
	AnySource = engine.AnySource
	// AnyTag as the tag of a receive matches any tag.
	AnyTag = engine.AnyTag
	// ProcNull as a source or a destination is nobody: the operation completes at once.
	ProcNull = engine.ProcNull
)

// MaxTag is the largest tag. The smallest is 0.
const MaxTag = math.MaxInt32

// Status describes a received message. It is also set with ErrTruncated and ErrMismatch.
type Status struct {
	Source, Tag int
	Count       int // in the sender's elements
	Bytes       int
}

var (
	nullStatus  = engine.Status{Source: ProcNull, Tag: AnyTag}
	nullRequest = (*Request)(engine.Finished(nullStatus, nil))
)

// Send sends b to rank dest, and returns once b may be reused. That may not be
// until dest has posted the matching receive.
func (c *Comm) Send(ctx context.Context, b Buffer, dest, tag int) error {
	err := c.checkMessage(&b, dest, tag, false)
	if err == nil && dest != ProcNull {
		err = c.group.Send(ctx, &b.data, dest, tag)
	}
	if err != nil {
		return messageFailed("Send to", dest, tag, err)
	}
	return nil
}

// Ssend is a synchronous Send: it returns only once dest has matched it with a
// receive, however small it is.
func (c *Comm) Ssend(ctx context.Context, b Buffer, dest, tag int) error {
	err := c.checkMessage(&b, dest, tag, false)
	if err == nil && dest != ProcNull {
		err = c.group.Ssend(ctx, &b.data, dest, tag)
	}
	if err != nil {
		return messageFailed("Ssend to", dest, tag, err)
	}
	return nil
}

// Recv waits for the first message that matches source and tag, and stores it at
// the start of b. The element types must be the same, unless either is byte.
func (c *Comm) Recv(ctx context.Context, b Buffer, source, tag int) (Status, error) {
	var status engine.Status
	err := c.checkMessage(&b, source, tag, true)
	switch {
	case err != nil:
	case source == ProcNull:
		status = nullStatus
	default:
		status, err = c.group.Recv(ctx, &b.data, source, tag)
	}
	if err != nil {
		err = messageFailed("Recv from", source, tag, err)
	}
	return Status(status), err
}

// Sendrecv is a Send and a Recv at once, so ranks that exchange messages cannot
// deadlock. The buffers must not overlap. If an argument is refused, neither half starts.
//
// If one half fails, the other's peer may have failed too. So that the error is seen,
// the other half is cancelled if it is still unmatched after two seconds.
func (c *Comm) Sendrecv(ctx context.Context, send Buffer, dest, sendTag int, recv Buffer, source, recvTag int) (Status, error) {
	var status engine.Status
	sendErr, recvErr := c.checkMessage(&send, dest, sendTag, false), c.checkMessage(&recv, source, recvTag, true)
	switch {
	case sendErr != nil || recvErr != nil:
	case send.overlaps(&recv):
		return Status{}, failed("Sendrecv", errs.Invalidf("send and recv overlap"))
	case source == ProcNull:
		if status = nullStatus; dest != ProcNull {
			sendErr = c.group.Send(ctx, &send.data, dest, sendTag)
		}
	case dest == ProcNull:
		status, recvErr = c.group.Recv(ctx, &recv.data, source, recvTag)
	default:
		status, sendErr, recvErr = c.group.Sendrecv(ctx, &send.data, dest, sendTag, &recv.data, source, recvTag)
	}
	if sendErr != nil {
		sendErr = messageFailed("Sendrecv to", dest, sendTag, sendErr)
	}
	if recvErr != nil {
		recvErr = messageFailed("Sendrecv from", source, recvTag, recvErr)
	}
	return Status(status), errors.Join(sendErr, recvErr)
}

// Isend starts a Send. Any error comes from Wait.
func (c *Comm) Isend(b Buffer, dest, tag int) *Request {
	r, err := (*engine.Request)(nullRequest), c.checkMessage(&b, dest, tag, false)
	if err == nil && dest != ProcNull {
		r, err = c.group.Isend(&b.data, dest, tag)
	}
	return started(r, "Isend to", dest, tag, err)
}

// Issend starts an Ssend. Any error comes from Wait.
func (c *Comm) Issend(b Buffer, dest, tag int) *Request {
	r, err := (*engine.Request)(nullRequest), c.checkMessage(&b, dest, tag, false)
	if err == nil && dest != ProcNull {
		r, err = c.group.Issend(&b.data, dest, tag)
	}
	return started(r, "Issend to", dest, tag, err)
}

// Irecv starts a Recv. Any error comes from Wait.
func (c *Comm) Irecv(b Buffer, source, tag int) *Request {
	r, err := (*engine.Request)(nullRequest), c.checkMessage(&b, source, tag, true)
	if err == nil && source != ProcNull {
		r, err = c.group.Irecv(&b.data, source, tag)
	}
	return started(r, "Irecv from", source, tag, err)
}

// started returns r, or if its call was refused with err, a request that says so.
func started(r *engine.Request, call string, peer, tag int, err error) *Request {
	if err != nil {
		r = engine.Finished(engine.Status{}, messageFailed(call, peer, tag, err))
	}
	return (*Request)(r)
}

func (c *Comm) checkMessage(b *Buffer, peer, tag int, wildcards bool) error {
	if uint(peer) >= uint(c.size) || uint(tag) > MaxTag {
		if err := c.checkEnvelope(peer, tag, wildcards); err != nil {
			return err
		}
	}
	return b.err
}

func (c *Comm) checkEnvelope(peer, tag int, wildcards bool) error {
	if uint(peer) >= uint(c.size) && peer != ProcNull && (peer != AnySource || !wildcards) {
		return errs.Invalidf("rank %s is not in 0 to %d", spell(peer), c.size-1)
	}
	if uint(tag) > MaxTag && (tag != AnyTag || !wildcards) {
		return errs.Invalidf("tag %s is not in 0 to %d", spell(tag), MaxTag)
	}
	return nil
}

func messageFailed(call string, peer, tag int, err error) error {
	return failed(fmt.Sprintf("%s %s, tag %s", call, spell(peer), spell(tag)), err)
}

// spell returns a rank or a tag as the program wrote it.
func spell(n int) string {
	switch n {
	case AnySource:
		return "AnySource"
	case AnyTag:
		return "AnyTag"
	case ProcNull:
		return "ProcNull"
	default:
		return strconv.Itoa(n)
	}
}
