package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/gorun-hpc/gorun/gpu"
	"github.com/gorun-hpc/gorun/internal/errs"
	"github.com/gorun-hpc/gorun/transport"
)

// Traffic counts the bytes of the program's data that one transport carried.
type Traffic struct {
	Sent, Received int64 // in messages
	SingleCopy     int64 // the part of both that went straight from buffer to buffer
	Collective     int64 // in collectives, counting one block a call
}

// A carrier is a transport with the roles it plays, and its transport.Env.
type carrier struct {
	engine    *Engine
	id        carrierID
	transport transport.Transport
	mover     transport.Mover
	offload   transport.Offload
	stager    transport.Stager
	listener  transport.Listener
	keeper    transport.Keeper
	retirer   transport.Retirer
	follows   bool // it is a transport.Follower
	packs     bool // it is a transport.Packer
	traffic   Traffic
}

// carrierID is a carrier's place in the list, which is the same on all ranks.
type carrierID uint8

// noCarrier stands for no Mover: the bytes travel in frames.
const noCarrier carrierID = 0xff

// A link is a transport.Link with the transport.Receiver of its frames.
type link struct {
	transport.Link
	carrier  *carrier
	limits   transport.Limits
	streamer transport.Streamer // nil unless it is one
}

func (e *Engine) addCarrier(ctx context.Context, factory transport.Factory) error {
	c := &carrier{engine: e, id: carrierID(len(e.carriers))}
	t, err := factory(ctx, c)
	if err != nil {
		return err
	}
	if t == nil {
		return errs.Invalidf("a transport's factory returned neither a transport nor an error")
	}
	c.transport = t
	e.carriers = append(e.carriers, c)

	var ok bool
	if c.mover, ok = t.(transport.Mover); ok {
		e.movers = append(e.movers, c)
	}
	if c.offload, ok = t.(transport.Offload); ok {
		e.offloads = append(e.offloads, c)
	}
	if c.stager, ok = t.(transport.Stager); ok {
		e.stagers = append(e.stagers, c)
	}
	c.listener, _ = t.(transport.Listener)
	c.keeper, _ = t.(transport.Keeper)
	c.retirer, _ = t.(transport.Retirer)
	_, c.follows = t.(transport.Follower)
	_, c.packs = t.(transport.Packer)
	if l, ok := t.(transport.Link); ok {
		limits := l.Limits()
		if limits.Payload < transport.MinPayload || limits.Payload > transport.MaxPayload ||
			limits.Eager < 0 || limits.Eager > limits.Payload {
			return fmt.Errorf("transport %s: limits %+v are out of range", t.Name(), limits)
		}
		streamer, _ := t.(transport.Streamer)
		e.links = append(e.links, &link{l, c, limits, streamer})
	}
	return nil
}

// takes reports whether c may be given b.
func (c *carrier) takes(b transport.Buffer) bool { return c.packs || !b.Strided() }

// closeCarriers closes either the links or the rest. It runs without the lock.
func (e *Engine) closeCarriers(links bool) (err error) {
	for _, c := range slices.Backward(e.carriers) {
		if _, isLink := c.transport.(transport.Link); isLink == links {
			err = errors.Join(err, e.withoutHarmlessLosses(c.transport.Close()))
		}
	}
	return err
}

// withoutHarmlessLosses returns nil if err says only that frames were lost to peers which
// no message has gone to.
func (e *Engine) withoutHarmlessLosses(err error) error {
	lost, is := err.(errs.UndeliveredError) //nolint:errorlint // joined with another, it is a failure anyway
	if !is {
		return err
	}
	maps.DeleteFunc(lost, func(peer int, _ error) bool { return !e.peers[peer].addressed })
	return lost.Join(nil)
}

// Visit calls f with each transport and its traffic so far. No transport is
// polled meanwhile.
func (e *Engine) Visit(f func(transport.Transport, Traffic)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, c := range e.carriers {
		f(c.transport, c.traffic)
	}
}

func (c *carrier) Rank() int { return c.engine.rank }

func (c *carrier) Size() int { return c.engine.size }

func (c *carrier) Machine(rank int) int { return c.engine.job.Machine(rank) }

func (c *carrier) Exchange(ctx context.Context, mine []byte) ([][]byte, error) {
	return c.engine.job.Exchange(ctx, mine)
}

func (c *carrier) GPU() (*gpu.Device, error) { return c.engine.gpu.Device() }

func (c *carrier) Wake() { c.engine.wakeBackground() }

func (c *carrier) Died(peer int) bool { return c.engine.peers[peer].link.Died(peer) }

func (c *carrier) Notify(peer int, msg []byte) {
	e := c.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	e.post(peer, newFrame(frameNotice, c.id, 0), slices.Clone(msg), nil)
	e.leave()
}
