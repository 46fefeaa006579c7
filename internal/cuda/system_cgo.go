package cuda

// Invariant: Go memory given to C holds no pointers, and C is done with it when
// the call returns. The copies that outlive their call take pinned memory, which
// the driver owns.

/*
#cgo LDFLAGS: -ldl
#include <stdlib.h>
#include "bridge.h"
*/
import "C"

import (
	"errors"
	"fmt"
	"strings"
	"unsafe"
)

// system is the Driver behind libcuda.
type system struct{}

func load(library string) (Driver, error) {
	name := C.CString(library)
	defer C.free(unsafe.Pointer(name))
	if complaint := C.gorun_cuda_load(name); complaint != nil {
		defer C.free(unsafe.Pointer(complaint))
		return nil, errors.New(C.GoString(complaint))
	}
	if err := check(C.gorun_cuda_init()); err != nil {
		return nil, err
	}
	return system{}, nil
}

func check(s C.status) error {
	if s.code == 0 {
		return nil
	}
	return fmt.Errorf("%s: %w", C.GoString(s.call), Code(s.code))
}

func checkQuery(s C.status) (ready bool, err error) {
	if Code(s.code) == notReady {
		return false, nil
	}
	return s.code == 0, check(s)
}

func checkHandle[H ~uintptr](r C.handle_result) (H, error) { return H(r.handle), check(r.status) }

func first(b []byte) *C.uint8_t { return (*C.uint8_t)(unsafe.SliceData(b)) }

func toDim(d Dim) C.dim { return C.dim{x: C.unsigned(d.X), y: C.unsigned(d.Y), z: C.unsigned(d.Z)} }

func (system) DeviceCount() (int, error) {
	r := C.gorun_cuda_device_count()
	return int(r.count), check(r.status)
}

func (system) Identify(ordinal int) (string, UUID, error) {
	r := C.gorun_cuda_identify(C.int(ordinal))
	return C.GoString(&r.name[0]), *(*UUID)(unsafe.Pointer(&r.uuid)), check(r.status)
}

func (system) RetainPrimary(ordinal int) (Context, error) {
	return checkHandle[Context](C.gorun_cuda_retain_primary(C.int(ordinal)))
}

func (system) Alloc(c Context, bytes int) (Ptr, error) {
	return checkHandle[Ptr](C.gorun_cuda_alloc(C.handle(c), C.size_t(bytes)))
}

func (system) Free(c Context, p Ptr) error {
	return check(C.gorun_cuda_free(C.handle(c), C.handle(p)))
}

func (system) MemInfo(c Context) (free, total int64, err error) {
	r := C.gorun_cuda_mem_info(C.handle(c))
	return int64(r.free), int64(r.total), check(r.status)
}

func (system) Lookup(p Ptr) (Allocation, bool, error) {
	r := C.gorun_cuda_lookup(C.handle(p))
	if err := check(r.status); err != nil || !r.on_device {
		return Allocation{}, false, err
	}
	return Allocation{
		Base:       Ptr(r.base),
		Size:       int(r.size),
		BackedEnd:  Ptr(r.backed_end),
		ID:         BufferID(r.id),
		Ordinal:    int(r.ordinal),
		Context:    Context(r.context),
		Exportable: bool(r.exportable),
		Reserved:   bool(r.reserved),
	}, true, nil
}

func (system) AllocPinned(c Context, bytes int) ([]byte, error) {
	r := C.gorun_cuda_alloc_pinned(C.handle(c), C.size_t(bytes))
	if err := check(r.status); err != nil {
		return nil, err
	}
	return unsafe.Slice((*byte)(r.memory), bytes), nil
}

func (system) FreePinned(c Context, b []byte) error {
	return check(C.gorun_cuda_free_pinned(C.handle(c), first(b)))
}

func (system) ExportMemory(c Context, base Ptr) (IPCHandle, error) {
	r := C.gorun_cuda_export_memory(C.handle(c), C.handle(base))
	return *(*IPCHandle)(unsafe.Pointer(&r.handle)), check(r.status)
}

func (system) OpenMemory(c Context, h IPCHandle) (Ptr, error) {
	return checkHandle[Ptr](C.gorun_cuda_open_memory(C.handle(c), *(*C.ipc_handle)(unsafe.Pointer(&h))))
}

func (system) CloseMemory(c Context, p Ptr) error {
	return check(C.gorun_cuda_close_memory(C.handle(c), C.handle(p)))
}

func (system) NewStream(c Context) (Stream, error) {
	return checkHandle[Stream](C.gorun_cuda_new_stream(C.handle(c)))
}

func (system) DestroyStream(c Context, s Stream) error {
	return check(C.gorun_cuda_destroy_stream(C.handle(c), C.handle(s)))
}

func (system) StreamContext(c Context, s Stream) (Context, error) {
	return checkHandle[Context](C.gorun_cuda_stream_context(C.handle(c), C.handle(s)))
}

func (system) StreamIdle(c Context, s Stream) (bool, error) {
	return checkQuery(C.gorun_cuda_query_stream(C.handle(c), C.handle(s)))
}

func (system) SyncStream(c Context, s Stream) error {
	return check(C.gorun_cuda_sync_stream(C.handle(c), C.handle(s)))
}

func (system) NewEvent(c Context) (Event, error) {
	return checkHandle[Event](C.gorun_cuda_new_event(C.handle(c)))
}

func (system) DestroyEvent(c Context, e Event) error {
	return check(C.gorun_cuda_destroy_event(C.handle(c), C.handle(e)))
}

func (system) RecordEvent(c Context, e Event, s Stream) error {
	return check(C.gorun_cuda_record_event(C.handle(c), C.handle(e), C.handle(s)))
}

func (system) WaitEvent(c Context, s Stream, e Event) error {
	return check(C.gorun_cuda_wait_event(C.handle(c), C.handle(s), C.handle(e)))
}

func (system) EventDone(c Context, e Event) (bool, error) {
	return checkQuery(C.gorun_cuda_query_event(C.handle(c), C.handle(e)))
}

func (system) Copy(c Context, dst, src Ptr, bytes int, s Stream) error {
	return check(C.gorun_cuda_copy(C.handle(c), C.handle(dst), C.handle(src), C.size_t(bytes), C.handle(s)))
}

func (system) Fill(c Context, dst Ptr, value byte, bytes int, s Stream) error {
	return check(C.gorun_cuda_fill(C.handle(c), C.handle(dst), C.uint8_t(value), C.size_t(bytes), C.handle(s)))
}

func (system) CopyToPinned(c Context, dst []byte, src Ptr, s Stream) error {
	return check(C.gorun_cuda_copy_to_pinned(C.handle(c), first(dst), C.handle(src), C.size_t(len(dst)), C.handle(s)))
}

func (system) CopyFromPinned(c Context, dst Ptr, src []byte, s Stream) error {
	return check(C.gorun_cuda_copy_from_pinned(C.handle(c), C.handle(dst), first(src), C.size_t(len(src)), C.handle(s)))
}

func (system) Upload(c Context, dst Ptr, src []byte) error {
	return check(C.gorun_cuda_upload(C.handle(c), C.handle(dst), first(src), C.size_t(len(src))))
}

func (system) Download(c Context, dst []byte, src Ptr) error {
	return check(C.gorun_cuda_download(C.handle(c), first(dst), C.handle(src), C.size_t(len(dst))))
}

func (system) LoadModule(c Context, ptx string) (Module, error) {
	text := C.CString(ptx)
	defer C.free(unsafe.Pointer(text))
	r := C.gorun_cuda_load_module(C.handle(c), text)
	err := check(r.status)
	if log := strings.TrimSpace(C.GoString(&r.log[0])); err != nil && log != "" {
		err = fmt.Errorf("%w: %s", err, log)
	}
	return Module(r.module), err
}

func (system) UnloadModule(c Context, m Module) error {
	return check(C.gorun_cuda_unload_module(C.handle(c), C.handle(m)))
}

func (system) Function(c Context, m Module, name string) (Function, error) {
	entry := C.CString(name)
	defer C.free(unsafe.Pointer(entry))
	return checkHandle[Function](C.gorun_cuda_function(C.handle(c), C.handle(m), entry))
}

func (system) Launch(c Context, f Function, grid, block Dim, s Stream, params []byte) error {
	return check(C.gorun_cuda_launch(C.handle(c), C.handle(f), toDim(grid), toDim(block), C.handle(s),
		first(params), C.size_t(len(params))))
}
