package collective_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/gpu"
	"github.com/gorun-hpc/gorun/internal/cuda/cudatest"
	"github.com/gorun-hpc/gorun/internal/ranktest"
)

const hugeBytes = 1<<32 + 8

// A hoard is hugeBytes of host or device memory.
type hoard struct {
	collective.Buffer
	host   []byte
	device *gpu.Device
	base   gpu.Ptr
}

func newHoard(c *collective.Comm, memory ranktest.Memory) (h hoard, err error) {
	switch memory {
	case ranktest.Heap:
		h.host = make([]byte, hugeBytes)
	case ranktest.Alloc:
		h.host, err = collective.Alloc[byte](c, hugeBytes)
	default:
		if h.device, err = c.GPU(); err == nil {
			h.base, err = h.device.Alloc(hugeBytes)
		}
		h.Buffer = collective.Device[byte](h.base, hugeBytes)
		return h, err
	}
	h.Buffer = collective.Slice(h.host)
	return h, err
}

// pieces calls f on bytes [lo, hi), a piece at a time. On a device it then stores them, if asked to.
func (h hoard) pieces(lo, hi int, store bool, f func(at int, piece []byte) error) (err error) {
	window := make([]byte, 16<<20)
	for at := lo; at < hi && err == nil; at += len(window) {
		switch piece := window[:min(len(window), hi-at)]; {
		case h.device == nil:
			err = f(at, h.host[at:][:len(piece)])
		case store:
			err = errors.Join(f(at, piece), gpu.Upload(h.device, h.base+gpu.Ptr(at), piece))
		default:
			err = errors.Join(gpu.Download(h.device, piece, h.base+gpu.Ptr(at)), f(at, piece))
		}
	}
	return err
}

// Each word holds its own offset and a mark, so no word is right in another place.
func wordAt(offset, mark int) uint64 { return uint64(offset)<<8 | uint64(mark) }

func (h hoard) fill(mark int) error {
	return h.pieces(0, hugeBytes, true, func(at int, piece []byte) error {
		for i := 0; i < len(piece); i += 8 {
			binary.LittleEndian.PutUint64(piece[i:], wordAt(at+i, mark))
		}
		return nil
	})
}

func (h hoard) holds(lo, hi, mark int) error {
	return h.pieces(lo, hi, false, func(at int, piece []byte) error {
		for i := 0; i < len(piece); i += 8 {
			if got, want := binary.LittleEndian.Uint64(piece[i:]), wordAt(at+i, mark); got != want {
				return fmt.Errorf("the word at %d is %#x, want %#x", at+i, got, want)
			}
		}
		return nil
	})
}

func moveHugeBuffers(memory ranktest.Memory) ranktest.Func {
	return func(ctx context.Context, c *collective.Comm) error {
		h, err := newHoard(c, memory)
		if err != nil {
			return err
		}
		me := c.Rank()
		if err = h.fill(1 + me); me == 0 {
			err = errors.Join(err, c.Send(ctx, h.Buffer, 1, 0))
		} else {
			status, recvErr := c.Recv(ctx, h.Buffer, 0, 0)
			err = errors.Join(err, recvErr, equal("the count", status.Count, hugeBytes), h.holds(0, hugeBytes, 1), h.fill(3))
		}
		err = errors.Join(err, c.Broadcast(ctx, h.Buffer, 1), h.holds(0, hugeBytes, 3), h.fill(4+me))

		// The second part starts at 2³¹, and is longer than that.
		const cut = 1 << 31
		parts := []collective.Buffer{h.Sub(0, 64), h.Sub(cut, hugeBytes)}
		if err = errors.Join(err, c.Gatherv(ctx, parts[me], parts, 0)); me == 0 {
			err = errors.Join(err, h.holds(0, cut, 4), h.holds(cut, hugeBytes, 5))
		}
		if h.device != nil {
			err = errors.Join(err, h.device.Free(h.base))
		}
		return err
	}
}

func TestBuffersOfMoreThanFourGiB(t *testing.T) {
	if os.Getenv("GORUN_TEST_HUGE") == "" {
		t.Skip("it takes 9 GiB of memory: set GORUN_TEST_HUGE=1")
	}
	for _, way := range []struct {
		name    string
		memory  ranktest.Memory
		options []collective.Option
	}{
		{"single-copy", ranktest.Heap, nil},
		{"two-copy", ranktest.Heap, []collective.Option{collective.WithSingleCopy(false)}},
		{"alloc", ranktest.Alloc, nil},
		{"schedule", ranktest.Heap, []collective.Option{ranktest.Scheduled()}},
		{"cudaipc", ranktest.Device, nil},
		{"bounce", ranktest.Device, []collective.Option{collective.WithIPCCacheEntries(0)}},
		{"staged", ranktest.Device, []collective.Option{collective.WithGPUMode(collective.Staged)}},
	} {
		t.Run(way.name, func(t *testing.T) {
			if way.memory == ranktest.Device {
				cudatest.Real(t)
			}
			ranks(2, way.options...).Processes(t, moveHugeBuffers(way.memory))
		})
	}
}
