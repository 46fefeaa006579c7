package cudatest

// Invariant: C is given integers, and addresses of integers that it fills before
// it returns. As in ../bridge.c, each function leaves the thread's context as it was.

/*
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>

#include "../abi.h"
#include "foreign_abi.h"

#define DECLARE_SCALAR(name, type) typedef type name;
#define DECLARE_STRUCT(name, size) typedef struct { _Alignas(8) int32_t words[size / 4]; } name;
#define DECLARE_FIELD(name, type, member, index) enum { name = index };
#define DECLARE_CONSTANT(name, value) enum { name = value };
#define DECLARE_ENTRY_POINT(name, suffix, parameters) static CUresult(*name) parameters;

SCALAR_TYPES(DECLARE_SCALAR)
FOREIGN_SCALAR_TYPES(DECLARE_SCALAR)
FOREIGN_STRUCTS(DECLARE_STRUCT)
FOREIGN_FIELDS(DECLARE_FIELD)
FOREIGN_CONSTANTS(DECLARE_CONSTANT)
FOREIGN_ENTRY_POINTS(DECLARE_ENTRY_POINT)
FOREIGN_OLD_ENTRY_POINTS(DECLARE_ENTRY_POINT)

// Returns NULL, or the name of what is missing.
static const char *load(void) {
  void *loaded = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!loaded) return "libcuda.so.1";
#define RESOLVE(name, suffix, parameters) if (!(name = dlsym(loaded, #name #suffix))) return #name;
  FOREIGN_ENTRY_POINTS(RESOLVE)
  FOREIGN_OLD_ENTRY_POINTS(RESOLVE)
  return NULL;
}

// a ?: b is the first failure, since success is 0.
#define IN(context, calls) \
  (cuCtxPushCurrent((CUcontext)(context)) ?: ({ CUresult r = (calls); cuCtxPopCurrent(&(CUcontext){0}); r; }))

static CUresult new_context(uintptr_t *context, int ordinal) {
  CUdevice device;
  CUcontext made = NULL;
  CUresult r = cuDeviceGet(&device, ordinal) ?: cuCtxCreate(&made, 0, device) ?: cuCtxPopCurrent(&made);
  *context = (uintptr_t)made;
  return r;
}

static CUresult destroy_context(uintptr_t c) { return cuCtxDestroy((CUcontext)c); }

static CUresult alloc_async(uintptr_t c, CUdeviceptr *p, size_t bytes, uintptr_t stream) {
  return IN(c, cuMemAllocAsync(p, bytes, (CUstream)stream));
}

static CUresult alloc_managed(uintptr_t c, CUdeviceptr *p, size_t bytes) {
  return IN(c, cuMemAllocManaged(p, bytes, CU_MEM_ATTACH_GLOBAL));
}

static CUresult reserve(uintptr_t c, CUdeviceptr *p, size_t bytes) { return IN(c, cuMemAddressReserve(p, bytes, 0, 0, 0)); }
static CUresult unreserve(uintptr_t c, CUdeviceptr p, size_t bytes) { return IN(c, cuMemAddressFree(p, bytes)); }
static CUresult unmap_piece(uintptr_t c, CUdeviceptr p, size_t bytes) { return IN(c, cuMemUnmap(p, bytes)); }

static CUresult map_on(CUdevice device, CUdeviceptr p, size_t bytes) {
  CUmemAllocationProp prop = {{
      [PROP_TYPE] = CU_MEM_ALLOCATION_TYPE_PINNED,
      [PROP_LOCATION_TYPE] = CU_MEM_LOCATION_TYPE_DEVICE,
      [PROP_LOCATION_ID] = device,
  }};
  CUmemAccessDesc access = {{
      [ACCESS_LOCATION_TYPE] = CU_MEM_LOCATION_TYPE_DEVICE,
      [ACCESS_LOCATION_ID] = device,
      [ACCESS_FLAGS] = CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
  }};
  CUmemGenericAllocationHandle memory;
  CUresult r = cuMemCreate(&memory, bytes, &prop, 0);
  if (r) return r;
  r = cuMemMap(p, bytes, 0, memory, 0) ?: cuMemSetAccess(p, bytes, &access, 1);
  return cuMemRelease(memory) ?: r; // the mapping keeps the memory
}

static CUresult map_piece(uintptr_t c, CUdeviceptr p, size_t bytes) {
  CUdevice device;
  return IN(c, cuCtxGetDevice(&device) ?: map_on(device, p, bytes));
}
*/
import "C"

import (
	"fmt"
	"sync"

	"github.com/gorun-hpc/gorun/internal/cuda"
)

// system is the Foreign behind libcuda, which cuda.System has initialized.
type system struct{}

var systemForeign = sync.OnceValues(func() (Foreign, error) {
	if missing := C.load(); missing != nil {
		return nil, fmt.Errorf("%s is missing", C.GoString(missing))
	}
	return system{}, nil
})

func check(call string, result C.CUresult) error {
	if result == 0 {
		return nil
	}
	return fmt.Errorf("%s: %w", call, cuda.Code(result))
}

func (system) NewContext(ordinal int) (cuda.Context, error) {
	var c C.uintptr_t
	err := check("cuCtxCreate", C.new_context(&c, C.int(ordinal)))
	return cuda.Context(c), err
}

func (system) DestroyContext(c cuda.Context) error {
	return check("cuCtxDestroy", C.destroy_context(C.uintptr_t(c)))
}

func (system) AllocAsync(c cuda.Context, bytes int, s cuda.Stream) (cuda.Ptr, error) {
	var p C.CUdeviceptr
	err := check("cuMemAllocAsync", C.alloc_async(C.uintptr_t(c), &p, C.size_t(bytes), C.uintptr_t(s)))
	return cuda.Ptr(p), err
}

func (system) AllocManaged(c cuda.Context, bytes int) (cuda.Ptr, error) {
	var p C.CUdeviceptr
	err := check("cuMemAllocManaged", C.alloc_managed(C.uintptr_t(c), &p, C.size_t(bytes)))
	return cuda.Ptr(p), err
}

func (system) Reserve(c cuda.Context, bytes int) (cuda.Ptr, error) {
	var p C.CUdeviceptr
	err := check("cuMemAddressReserve", C.reserve(C.uintptr_t(c), &p, C.size_t(bytes)))
	return cuda.Ptr(p), err
}

func (system) Unreserve(c cuda.Context, p cuda.Ptr, bytes int) error {
	return check("cuMemAddressFree", C.unreserve(C.uintptr_t(c), C.CUdeviceptr(p), C.size_t(bytes)))
}

func (system) Map(c cuda.Context, p cuda.Ptr, bytes int) error {
	return check("cuMemMap", C.map_piece(C.uintptr_t(c), C.CUdeviceptr(p), C.size_t(bytes)))
}

func (system) Unmap(c cuda.Context, p cuda.Ptr, bytes int) error {
	return check("cuMemUnmap", C.unmap_piece(C.uintptr_t(c), C.CUdeviceptr(p), C.size_t(bytes)))
}
