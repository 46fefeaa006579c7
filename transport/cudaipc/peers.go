package cudaipc

import (
	"encoding/binary"
	"sync"

	"github.com/gorun-hpc/gorun/internal/cuda"
)

// noticeKind is the first byte of a notice. Its subject follows: a buffer id or a ticket.
type noticeKind byte

const (
	pleaseClose noticeKind = iota
	haveClosed
	pleaseCopy // an order follows the ticket
	haveCopied // a verdict follows the ticket, and then the text of a failure
)

const noticeBytes = 1 + 8

func notice[S cuda.BufferID | ticket](kind noticeKind, subject S) []byte {
	return binary.LittleEndian.AppendUint64([]byte{byte(kind)}, uint64(subject))
}

// Notice implements transport.Listener.
func (t *Transport) Notice(peer int, msg []byte) {
	subject, rest := binary.LittleEndian.Uint64(msg[1:]), msg[noticeBytes:]
	switch id := cuda.BufferID(subject); noticeKind(msg[0]) {
	case pleaseClose:
		t.spawn(func() {
			t.revoke(func(cache *mappings) int { return cache.DropKey(mappingKey{peer, id}) })
			t.env.Notify(peer, notice(haveClosed, id))
		})
	case haveClosed:
		t.exports.closedBy(peer, id)
	case pleaseCopy:
		t.orders.add(t, decodeOrder(peer, ticket(subject), rest), t.serve)
	case haveCopied:
		t.hearReply(ticket(subject), verdict(rest[0]), rest[1:])
	}
}

// PeerLeft implements transport.Listener.
func (t *Transport) PeerLeft(peer int) {
	t.bar(peer, gone)
	t.exports.peerLeft(peer)
	t.endOrders(peer)
	if t.cache.Load() != nil {
		t.spawn(func() {
			t.revoke(func(cache *mappings) int { return cache.Drop(func(k mappingKey) bool { return k.owner == peer }) })
		})
	}
}

// revoke closes mappings for their owner's sake, once they are out of use.
func (t *Transport) revoke(drop func(*mappings) int) {
	if cache := t.cache.Load(); cache != nil {
		t.revocations.Add(int64(drop(cache)))
		drop(t.bounceMappings)
	}
}

// bar records that none of peer's memory can be mapped, so that nobody tries again.
func (t *Transport) bar(peer int, why verdict) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.bars[peer] = max(t.bars[peer], why)
}

func (t *Transport) barred(peer int) verdict {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.bars[peer]
}

type letter struct {
	peer int
	msg  []byte
}

// post is Env.Notify for the progress path too.
func (t *Transport) post(peer int, msg []byte) {
	t.outbox.add(t, letter{peer, msg}, func(letters []letter) {
		for _, l := range letters {
			t.env.Notify(l.peer, l.msg)
		}
	})
}

// A backlog is work that is done in order off the progress path. It has a
// goroutine only while there is some.
type backlog[T any] struct {
	mu      sync.Mutex
	items   []T
	running bool
}

// add has work called with item, and with whatever else has gathered by then.
func (b *backlog[T]) add(t *Transport, item T, work func([]T)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.items = append(b.items, item); !b.running {
		b.running = true
		t.spawn(func() {
			for items := b.take(); items != nil; items = b.take() {
				work(items)
			}
		})
	}
}

func (b *backlog[T]) take() (items []T) {
	b.mu.Lock()
	defer b.mu.Unlock()
	items, b.items = b.items, nil
	b.running = items != nil
	return items
}
