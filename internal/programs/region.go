package programs

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/gpu"
	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/cuda/cudatest"
	"github.com/gorun-hpc/gorun/internal/ranktest"
)

const guardBytes = 256

// A region is a Buffer, and an image of what it, its gaps and its guards should hold.
type region struct {
	collective.Buffer
	thread *thread
	place  place
	elem   *element
	count  int
	front  int // bytes before the array
	image  []byte
	allocation
}

type allocation struct {
	memory ranktest.Memory
	size   int
	host   []byte
	base   gpu.Ptr
	free   func() error
}

// newRegion returns one whose image is all guard bytes. It is not yet published.
func (t *thread) newRegion(p place, e *element, count int) (r *region, err error) {
	dims := p.dims(count)
	array := dims[0] * dims[1] * dims[2]
	r = &region{thread: t, place: p, elem: e, count: count, front: guardBytes + p.shift*e.align}
	r.image = bytes.Repeat([]byte{p.guard}, r.front+array*e.size+guardBytes)
	size := len(r.image)
	if p.queued() {
		size *= 2 // the second half is the source of the queued copy
	}
	if r.allocation, err = t.allocate(p.memory, size); err != nil {
		return nil, err
	}
	if p.onDevice() {
		r.Buffer = e.onDevice(r.base+gpu.Ptr(r.front), array)
	} else {
		r.Buffer = e.onHost(r.host[r.front:][:array*e.size])
	}
	r.Buffer = p.pick(r.Buffer, count).On(r.stream())
	return r, nil
}

func (r *region) stream() gpu.Stream {
	if r.place.feed == onOwnStream || r.place.feed == late {
		return r.thread.stream
	}
	return 0
}

// put writes whole elements to the image, from element number i on.
func (r *region) put(i int, content []byte) {
	for size := r.elem.size; len(content) > 0; {
		at, together := r.place.locate(i, r.count)
		content = content[copy(r.image[r.front+at*size:][:together*size], content):]
		i += together
	}
}

// publish makes the memory like the image, or queues a copy that will.
func (r *region) publish() error {
	device := r.thread.device
	switch source := r.base + gpu.Ptr(len(r.image)); {
	case !r.place.onDevice():
		copy(r.host, r.image)
		return nil
	case r.place.queued():
		err := gpu.Upload(device, source, r.image)
		if r.place.feed == late {
			err = errors.Join(err, r.thread.dawdler.Dawdle(cuda.Stream(r.stream())))
		}
		return errors.Join(err, device.Copy(r.base, source, len(r.image), r.stream()))
	default:
		return gpu.Upload(device, r.base, r.image)
	}
}

// check returns an error unless the memory is like the image.
func (r *region) check() error {
	got := r.host
	if device := r.thread.device; r.place.onDevice() {
		got = make([]byte, len(r.image))
		if err := errors.Join(device.Sync(r.stream()), gpu.Download(device, got, r.base)); err != nil {
			return err
		}
	}
	got = got[:len(r.image)]
	// The buffer is the program's again, so the race detector objects to any later use by a peer.
	defer clear(got)
	if bytes.Equal(got, r.image) {
		return nil
	}
	i := 0
	for got[i] == r.image[i] {
		i++
	}
	return fmt.Errorf("%d %v in %v with guard %#x: byte %d of the array is %#x, want %#x",
		r.count, r.elem, r.place, r.place.guard, i-r.front, got[i], r.image[i])
}

func (r *region) release() error {
	if !r.place.keep {
		return r.free()
	}
	r.thread.spare = append(r.thread.spare, r.allocation)
	return nil
}

func (t *thread) allocate(memory ranktest.Memory, size int) (a allocation, err error) {
	if i := slices.IndexFunc(t.spare, func(a allocation) bool { return a.memory == memory && a.size >= size }); i >= 0 {
		a = t.spare[i]
		t.spare = slices.Delete(t.spare, i, i+1)
		return a, nil
	}
	a = allocation{memory: memory, size: size}
	switch memory {
	case ranktest.Heap:
		a.host, a.free = make([]byte, size), func() error { return nil }
	case ranktest.Alloc:
		a.host, err = collective.Alloc[byte](t.world, size)
		a.free = func() error { return collective.Free(t.world, a.host) }
	case ranktest.Device:
		a.base, err = t.device.Alloc(size)
		a.free = func() error { return t.device.Free(a.base) }
	default:
		base, free, err := cudatest.Alloc((*cuda.Device)(t.device), cudatest.Kind(memory), size)
		a.base, a.free = gpu.Ptr(base), func() error { return errors.Join(t.device.Unshare(a.base), free()) }
		return a, err
	}
	return a, err
}
