package main

import (
	"os"

	"github.com/gorun-hpc/gorun/collective"
	"github.com/gorun-hpc/gorun/gpu"
	"github.com/gorun-hpc/gorun/internal/elem"
)

// A memory is a choice of --memory.
type memory struct {
	name      string
	mode      collective.GPUMode // blank for host memory
	transport string             // the one that should carry the data
	offload   string             // one that may run its collectives instead
	allocate  func(c *collective.Comm, bytes int) (region, error)
}

var (
	hostMemory   = &memory{name: "host", transport: "shm", allocate: allocatePlain}
	allocMemory  = &memory{name: "alloc", transport: "shm", allocate: allocateShared}
	awareMemory  = &memory{name: "aware", mode: collective.Aware, transport: "cudaipc", offload: "nccl", allocate: allocateDevice}
	stagedMemory = &memory{name: "staged", mode: collective.Staged, transport: "staging", allocate: allocateDevice}

	memories       = []*memory{hostMemory, allocMemory, awareMemory, stagedMemory}
	deviceMemories = []*memory{awareMemory, stagedMemory}
)

func (m *memory) String() string { return m.name }

func (m *memory) onDevice() bool { return m.mode != "" }

func (m *memory) commOptions() []collective.Option {
	if !m.onDevice() {
		return nil
	}
	return []collective.Option{collective.WithGPUMode(m.mode)}
}

// A region is one allocation, on the host or on a device. Offsets are in bytes.
type region struct {
	host   []byte
	device *gpu.Device
	ptr    gpu.Ptr
	free   func() error // nil if there is nothing to do
}

// allocatePlain starts a page, so that times do not depend on where Go put the slice.
func allocatePlain(_ *collective.Comm, bytes int) (region, error) {
	page := os.Getpagesize()
	padded := make([]byte, bytes+page)
	skip := page - int(elem.AddressOf(padded)%elem.Address(page))
	return region{host: padded[skip : skip+bytes]}, nil
}

func allocateShared(c *collective.Comm, bytes int) (region, error) {
	host, err := collective.Alloc[byte](c, bytes)
	if err != nil {
		return region{}, err
	}
	return region{host: host, free: func() error { return collective.Free(c, host) }}, nil
}

func allocateDevice(c *collective.Comm, bytes int) (region, error) {
	device, err := c.GPU()
	if err != nil {
		return region{}, err
	}
	ptr, err := device.Alloc(bytes)
	if err != nil {
		return region{}, err
	}
	return region{device: device, ptr: ptr, free: func() error { return device.Free(ptr) }}, nil
}

func (r *region) buffer(e *element, bytes int) collective.Buffer {
	if r.device != nil {
		return e.deviceBuffer(r.ptr, e.Count(bytes))
	}
	return e.hostBuffer(r.host[:bytes])
}

func (r *region) write(offset int, data []byte) error {
	if r.device != nil {
		return gpu.Upload(r.device, r.ptr+gpu.Ptr(offset), data)
	}
	copy(r.host[offset:], data)
	return nil
}

func (r *region) read(offset int, data []byte) error {
	if r.device != nil {
		return gpu.Download(r.device, data, r.ptr+gpu.Ptr(offset))
	}
	copy(data, r.host[offset:])
	return nil
}

// copyFrom copies the start of a region of the same kind. On a device it only
// queues the copy, as a program would its kernel, and the library has to wait.
func (r *region) copyFrom(src *region, bytes int) error {
	if r.device != nil {
		return r.device.Copy(r.ptr, src.ptr, bytes, 0)
	}
	copy(r.host[:bytes], src.host)
	return nil
}
