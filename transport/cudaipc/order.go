package cudaipc

import (
	"encoding/binary"
	"fmt"

	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/errs"
	"github.com/gorun-hpc/gorun/internal/repack"
	"github.com/gorun-hpc/gorun/transport"
)

// An order has the passive end of a Move do a copy that the acting end cannot.
// The passive end keeps no state for it and needs no memory of its own, so it
// never waits. Its buffer is valid as long as the Move is not done, and the Move
// is not done until every order has had its reply.
type order struct {
	ticket  ticket
	actor   extent      // the Move's own buffer, or a slot of its bounce buffer
	passive repack.Side // in the passive end's process
	push    bool        // from actor to passive, and not the other way
}

// A ticket pairs an order with its reply.
type ticket uint64

func (o *order) encode() []byte {
	b := append(o.actor.appendTo(notice(pleaseCopy, o.ticket)), bit(o.push))
	return appendLayout(binary.LittleEndian.AppendUint64(b, uint64(o.passive.First)), o.passive.Layout)
}

func decodeOrder(actor int, ticket ticket, b []byte) order {
	passive := b[extentBytes+1:]
	return order{
		ticket:  ticket,
		actor:   decodeExtent(actor, b),
		push:    b[extentBytes] != 0,
		passive: repack.Side{First: cuda.Ptr(binary.LittleEndian.Uint64(passive)), Layout: decodeLayout(passive[8:])},
	}
}

// A reply is the task of waiting for an order to be carried out.
type reply struct {
	peer  int
	heard bool
	err   error
}

// Poll implements transport.Task.
func (r *reply) Poll() (transport.State, error) {
	if !r.heard {
		return transport.Busy, nil
	}
	return transport.Done, r.err
}

// place sends o to peer.
func (t *Transport) place(peer int, o order) transport.Task {
	if why := t.barred(peer); why != fine {
		return transport.Ended(why)
	}
	t.lastTicket++
	o.ticket = t.lastTicket
	r := &reply{peer: peer}
	t.replies[o.ticket] = r
	t.exports.lend(&o.actor.address, peer)
	t.post(peer, o.encode())
	return r
}

func (t *Transport) hearReply(ticket ticket, v verdict, text []byte) {
	r := t.replies[ticket]
	delete(t.replies, ticket)
	r.heard, r.err = true, v.err()
	if v == failed {
		r.err = fmt.Errorf("%w: the GPU of rank %d failed: %s", errs.ErrPeerFailed, r.peer, text)
	} else if v.lasts() {
		t.bar(r.peer, v)
	}
}

// endOrders ends the orders to and from a peer that has left and is barred. The
// engine is giving back the buffers that its orders named, so this waits for
// the copies that are on the GPU.
func (t *Transport) endOrders(peer int) {
	t.copying.Lock()
	defer t.copying.Unlock()
	for ticket, r := range t.replies {
		if r.peer == peer {
			t.hearReply(ticket, gone, nil)
		}
	}
}

// serve carries out peers' orders, off the progress path.
func (t *Transport) serve(orders []order) {
	leases := make([]lease, len(orders))
	for i, o := range orders {
		if o.passive.Strided() || o.actor.layout.Strided() {
			t.loadRepack()
		}
		if l := &leases[i]; !l.try(t, []address{o.actor.address}) {
			l.acquire()
		}
	}
	for i, err := range t.copyAll(orders, leases) {
		leases[i].release()
		v := verdictOn(err)
		msg := append(notice(haveCopied, orders[i].ticket), byte(v))
		if v == failed {
			msg = append(msg, err.Error()...)
		}
		t.post(orders[i].actor.owner, msg[:min(len(msg), transport.MinPayload)])
	}
}

// copyAll waits for its copies together, so that a shared GPU switches to this
// process once for all of them.
func (t *Transport) copyAll(orders []order, leases []lease) []error {
	t.copying.Lock()
	defer t.copying.Unlock()
	driver, context := t.device.Driver(), t.device.Context()
	results := make([]error, len(orders))
	for i, o := range orders {
		if results[i] = max(leases[i].refusal, t.barred(o.actor.owner)).err(); results[i] != nil {
			continue
		}
		dst, src := o.actor.at(leases[i].pointers()[0]), o.passive
		if o.push {
			dst, src = src, dst
		}
		results[i] = t.queueCopy(dst, src)
	}
	if err := driver.SyncStream(context, t.stream); err != nil {
		for i := range results {
			results[i] = err
		}
	}
	return results
}
