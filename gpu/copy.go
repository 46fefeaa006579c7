package gpu

import (
	"errors"

	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/errs"
)

// Copy queues on s a copy between two ranges of device memory. Each must lie
// inside one allocation, and they must not overlap. If they belong to two
// contexts, stream 0 stands for the legacy streams of both.
func (d *Device) Copy(dst, src Ptr, bytes int, s Stream) error {
	if bytes == 0 {
		return nil
	}
	return named("Copy", d.copy(dst, src, bytes, cuda.Stream(s)))
}

func (d *Device) copy(dst, src Ptr, bytes int, s cuda.Stream) error {
	to, err := d.contextFor(dst, bytes, s)
	if err != nil {
		return err
	}
	from, err := d.contextFor(src, bytes, s)
	if err != nil {
		return err
	}
	if max(dst, src)-min(dst, src) < Ptr(bytes) {
		return errs.Invalidf("the %d bytes at %#x and at %#x overlap", bytes, dst, src)
	}
	if err := d.orderLegacyStreams(from, to); err != nil {
		return err
	}
	if err := d.driver().Copy(to, cuda.Ptr(dst), cuda.Ptr(src), bytes, s); err != nil {
		return err
	}
	return d.orderLegacyStreams(to, from)
}

// orderLegacyStreams holds one context's later work back until another's queued work is done.
func (d *Device) orderLegacyStreams(first, second cuda.Context) error {
	if first == second {
		return nil
	}
	driver := d.driver()
	e, err := driver.NewEvent(first)
	if err != nil {
		return err
	}
	return errors.Join(driver.RecordEvent(first, e, 0), driver.WaitEvent(second, 0, e), driver.DestroyEvent(first, e))
}

// Fill queues on s the setting of each byte in a range to value.
func (d *Device) Fill(dst Ptr, value byte, bytes int, s Stream) error {
	if bytes == 0 {
		return nil
	}
	c, err := d.contextFor(dst, bytes, cuda.Stream(s))
	if err != nil {
		return named("Fill", err)
	}
	return named("Fill", d.driver().Fill(c, cuda.Ptr(dst), value, bytes, cuda.Stream(s)))
}

// contextFor checks a range, and returns the context in which s works on it.
func (d *Device) contextFor(p Ptr, bytes int, s cuda.Stream) (cuda.Context, error) {
	a, err := d.locate(p, bytes)
	if err != nil {
		return 0, err
	}
	return d.inner().StreamContext(d.owner(a), s)
}

// Upload copies src to the device, and has finished when it returns. It runs
// after the work queued on stream 0; Sync any other stream that uses the memory
// first. T must hold no pointers, and src must fit in dst's allocation.
func Upload[T any](d *Device, dst Ptr, src []T) error {
	host, err := bytesOf(src)
	if err != nil || len(host) == 0 {
		return named("Upload", err)
	}
	a, err := d.locate(dst, len(host))
	if err != nil {
		return named("Upload", err)
	}
	return named("Upload", d.driver().Upload(d.owner(a), cuda.Ptr(dst), host))
}

// Download fills dst from the device, under the same rules as Upload.
func Download[T any](d *Device, dst []T, src Ptr) error {
	host, err := bytesOf(dst)
	if err != nil || len(host) == 0 {
		return named("Download", err)
	}
	a, err := d.locate(src, len(host))
	if err != nil {
		return named("Download", err)
	}
	return named("Download", d.driver().Download(d.owner(a), host, cuda.Ptr(src)))
}
