package gpu

import (
	"github.com/gorun-hpc/gorun/internal/cuda"
	"github.com/gorun-hpc/gorun/internal/errs"
)

// Copy queues on s a copy between two ranges of device memory. Each must lie
// inside one allocation, and they must not overlap.
func (d *Device) Copy(dst, src Ptr, bytes int, s Stream) error {
	if bytes == 0 {
		return nil
	}
	for _, p := range [...]Ptr{dst, src} {
		if _, err := d.lookupRange(p, bytes); err != nil {
			return named("Copy", err)
		}
	}
	if max(dst, src)-min(dst, src) < Ptr(bytes) {
		return named("Copy", errs.Invalidf("the %d bytes at %#x and at %#x overlap", bytes, dst, src))
	}
	return named("Copy", d.driver().Copy(d.context(), cuda.Ptr(dst), cuda.Ptr(src), bytes, cuda.Stream(s)))
}

// Fill queues on s the setting of each byte in a range to value.
func (d *Device) Fill(dst Ptr, value byte, bytes int, s Stream) error {
	if bytes == 0 {
		return nil
	}
	if _, err := d.lookupRange(dst, bytes); err != nil {
		return named("Fill", err)
	}
	return named("Fill", d.driver().Fill(d.context(), cuda.Ptr(dst), value, bytes, cuda.Stream(s)))
}

// Upload copies src to the device, and has finished when it returns. It runs
// after the work queued on stream 0; Sync any other stream that uses the memory
// first. T must hold no pointers, and src must fit in dst's allocation.
func Upload[T any](d *Device, dst Ptr, src []T) error {
	host, err := bytesOf(src)
	if err != nil || len(host) == 0 {
		return named("Upload", err)
	}
	a, err := d.lookupRange(dst, len(host))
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
	a, err := d.lookupRange(src, len(host))
	if err != nil {
		return named("Download", err)
	}
	return named("Download", d.driver().Download(d.owner(a), host, cuda.Ptr(src)))
}
