package cudaipc

import (
	"sync/atomic"
	"time"

	"github.com/gorun-hpc/gorun/gpu"
	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/transport"
)

const (
	// slotCount is how many pieces of messages can be in flight. They are few and
	// large, since a shared GPU switches between processes for each batch of them.
	slotCount = 4
	// pieceUnit, in bytes, keeps pieces aligned for any type and any kernel.
	pieceUnit = 256
	// retryAfter keeps a full GPU from having everything trimmed at every message.
	retryAfter = time.Second
)

// bounce is the one allocation through which a rank passes what cannot be
// mapped. Peers map it once. Its first half is slots for the messages that this
// rank acts on, and its second is the part for one collective at a time, so
// neither kind ever waits for the other.
//
// As a transport.Task it is the wait for the memory, and may be polled again.
type bounce struct {
	transport *Transport
	bytes     int

	base       atomic.Uintptr // a cuda.Ptr, once allocated
	uses       atomic.Int64
	allocating atomic.Bool
	failedAt   time.Time // belongs to the goroutine that is allocating, if one is

	spare []address // the slots that are free
	part  address
	// holder has the part. It stays after a collective is given up, since
	// drivers may go on writing there until the group is quiet.
	holder transport.Group
}

func (b *bounce) slotBytes() int { return b.bytes / 2 / slotCount / pieceUnit * pieceUnit }

// Poll implements transport.Task.
func (b *bounce) Poll() (transport.State, error) {
	switch {
	case b.part.base != 0:
		return transport.Done, nil
	case b.bytes == 0:
		return transport.Done, bounceOff
	case b.allocating.Load():
		return transport.Busy, nil
	case b.base.Load() != 0:
		return transport.Done, b.divide()
	case time.Since(b.failedAt) < retryAfter:
		return transport.Done, bounceNoMemory
	}
	b.allocating.Store(true)
	b.transport.spawn(b.allocate)
	return transport.Busy, nil
}

func (b *bounce) allocate() {
	p, err := (*gpu.Device)(b.transport.device).Alloc(b.bytes)
	if err != nil {
		b.failedAt = time.Now() // if the GPU is broken and not full, staging will say so
	}
	b.base.Store(uintptr(p))
	b.allocating.Store(false)
	b.transport.env.Wake()
}

func (b *bounce) divide() error {
	whole, err := b.transport.locate(transport.DeviceBuffer(gpu.Ptr(b.base.Load()), b.bytes), true)
	if err != nil {
		return err
	}
	whole.bounce = true
	for i := range slotCount {
		b.spare = append(b.spare, whole.plus(i*b.slotBytes()))
	}
	b.part = whole.plus(slotCount * b.slotBytes())
	return nil
}

// allocated returns how much device memory b takes now. It may be called at any time.
func (b *bounce) allocated() int64 {
	if b.base.Load() == 0 {
		return 0
	}
	return int64(b.bytes)
}

// vacate frees the part, if g has it.
func (b *bounce) vacate(g transport.Group) {
	if b.holder == g {
		b.holder = nil
	}
}

// free follows the closing of the peers' mappings.
func (b *bounce) free() error {
	base, device := cuda.Ptr(b.base.Swap(0)), b.transport.device
	if base == 0 {
		return nil
	}
	return device.Driver().Free(device.Context(), base)
}
