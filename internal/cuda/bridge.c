#include "bridge.h"

#include <dlfcn.h>
#include <string.h>

#include "abi.h"

#define DECLARE_SCALAR(name, type) typedef type name;
#define DECLARE_STRUCT(name, size) typedef struct { char bytes[size]; } name;
#define DECLARE_CONSTANT(name, value) enum { name = value };
#define DECLARE_ENTRY_POINT(name, suffix, parameters) static CUresult(*name) parameters;

SCALAR_TYPES(DECLARE_SCALAR)
BYTE_STRUCTS(DECLARE_STRUCT)
CONSTANTS(DECLARE_CONSTANT)
ENTRY_POINTS(DECLARE_ENTRY_POINT)

_Static_assert(sizeof(ipc_handle) == sizeof(CUipcMemHandle), "ipc_handle");
_Static_assert(sizeof((identity_result){0}.uuid) == sizeof(CUuuid), "uuid");

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

#define CALL(name, ...) ((status){name(__VA_ARGS__), #name})

#define CALL_IN(context, name, ...)                                \
  ({                                                               \
    status outcome = CALL(cuCtxPushCurrent, (CUcontext)(context)); \
    if (outcome.code == CUDA_SUCCESS) {                            \
      outcome = CALL(name, __VA_ARGS__);                           \
      cuCtxPopCurrent(&(CUcontext){0});                            \
    }                                                              \
    outcome;                                                       \
  })

char *gorun_cuda_load(const char *library) {
  void *loaded = dlopen(library, RTLD_NOW | RTLD_LOCAL);
  if (!loaded) return strdup(dlerror());
#define RESOLVE(name, suffix, parameters) \
  if (!(name = dlsym(loaded, #name #suffix))) return strdup(dlerror());
  ENTRY_POINTS(RESOLVE)
  return NULL;
}

// Devices

status gorun_cuda_init(void) { return CALL(cuInit, 0); }

count_result gorun_cuda_device_count(void) {
  count_result r = {0};
  r.status = CALL(cuDeviceGetCount, &r.count);
  return r;
}

identity_result gorun_cuda_identify(int ordinal) {
  identity_result r = {0};
  CUdevice device;
  CUuuid uuid = {0};
  r.status = CALL(cuDeviceGet, &device, ordinal);
  if (r.status.code == CUDA_SUCCESS) r.status = CALL(cuDeviceGetName, r.name, sizeof r.name - 1, device);
  if (r.status.code == CUDA_SUCCESS) r.status = CALL(cuDeviceGetUuid_v2, &uuid, device);
  memcpy(r.uuid, &uuid, sizeof uuid);
  return r;
}

handle_result gorun_cuda_retain_primary(int ordinal) {
  CUdevice device;
  CUcontext context = NULL;
  status s = CALL(cuDeviceGet, &device, ordinal);
  if (s.code == CUDA_SUCCESS) s = CALL(cuDevicePrimaryCtxRetain, &context, device);
  return (handle_result){s, (handle)context};
}

// Memory

handle_result gorun_cuda_alloc(handle context, size_t bytes) {
  CUdeviceptr ptr = 0;
  status s = CALL_IN(context, cuMemAlloc, &ptr, bytes);
  return (handle_result){s, ptr};
}

status gorun_cuda_free(handle context, handle ptr) { return CALL_IN(context, cuMemFree, ptr); }

mem_info_result gorun_cuda_mem_info(handle context) {
  mem_info_result r = {0};
  r.status = CALL_IN(context, cuMemGetInfo, &r.free, &r.total);
  return r;
}

// Memory that no context owns is from a pool, or else its range is a whole
// reservation, of which only pieces may be mapped.
static void look_up_piece(lookup_result *r, handle ptr) {
  uint64_t pool = 0, mapped = 0, base = 0, size = 0;
  CUpointer_attribute attributes[] = {
      CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE,
      CU_POINTER_ATTRIBUTE_MAPPED,
      CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR,
      CU_POINTER_ATTRIBUTE_MAPPING_SIZE,
  };
  void *values[LENGTH(attributes)] = {&pool, &mapped, &base, &size};
  r->status = CALL(cuPointerGetAttributes, LENGTH(attributes), attributes, values, ptr);
  if (pool) return;
  r->reserved = true;
  r->on_device = mapped;
  r->backed_end = base + size;
}

lookup_result gorun_cuda_lookup(handle ptr) {
  lookup_result r = {0};
  // The header does not give the width of the flags. Zeroed words suit any.
  uint64_t memory_type = 0, managed = 0, exportable = 0;
  CUpointer_attribute attributes[] = {
      CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
      CU_POINTER_ATTRIBUTE_IS_MANAGED,
      CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
      CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
      CU_POINTER_ATTRIBUTE_RANGE_SIZE,
      CU_POINTER_ATTRIBUTE_BUFFER_ID,
      CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
      CU_POINTER_ATTRIBUTE_CONTEXT,
  };
  void *values[LENGTH(attributes)] = {
      &memory_type, &managed, &exportable, &r.base, &r.size, &r.id, &r.ordinal, &r.context,
  };
  r.status = CALL(cuPointerGetAttributes, LENGTH(attributes), attributes, values, ptr);
  r.on_device = memory_type == CU_MEMORYTYPE_DEVICE || managed;
  r.exportable = exportable;
  r.backed_end = r.base + r.size;
  if (r.on_device && !r.context) look_up_piece(&r, ptr);
  return r;
}

pinned_result gorun_cuda_alloc_pinned(handle context, size_t bytes) {
  void *memory = NULL;
  status s = CALL_IN(context, cuMemHostAlloc, &memory, bytes, CU_MEMHOSTALLOC_PORTABLE);
  return (pinned_result){s, memory};
}

status gorun_cuda_free_pinned(handle context, uint8_t *memory) {
  return CALL_IN(context, cuMemFreeHost, memory);
}

export_result gorun_cuda_export_memory(handle context, handle base) {
  CUipcMemHandle exported = {0};
  export_result r = {.status = CALL_IN(context, cuIpcGetMemHandle, &exported, base)};
  memcpy(&r.handle, &exported, sizeof exported);
  return r;
}

handle_result gorun_cuda_open_memory(handle context, ipc_handle exported) {
  CUipcMemHandle h;
  memcpy(&h, &exported, sizeof h);
  CUdeviceptr ptr = 0;
  status s = CALL_IN(context, cuIpcOpenMemHandle, &ptr, h, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
  return (handle_result){s, ptr};
}

status gorun_cuda_close_memory(handle context, handle ptr) {
  return CALL_IN(context, cuIpcCloseMemHandle, ptr);
}

// Streams and events

handle_result gorun_cuda_new_stream(handle context) {
  CUstream stream = NULL;
  status s = CALL_IN(context, cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  return (handle_result){s, (handle)stream};
}

status gorun_cuda_destroy_stream(handle context, handle stream) {
  return CALL_IN(context, cuStreamDestroy, (CUstream)stream);
}

handle_result gorun_cuda_stream_context(handle context, handle stream) {
  CUcontext owner = NULL;
  status s = CALL_IN(context, cuStreamGetCtx, (CUstream)stream, &owner);
  return (handle_result){s, (handle)owner};
}

status gorun_cuda_query_stream(handle context, handle stream) {
  return CALL_IN(context, cuStreamQuery, (CUstream)stream);
}

status gorun_cuda_sync_stream(handle context, handle stream) {
  return CALL_IN(context, cuStreamSynchronize, (CUstream)stream);
}

handle_result gorun_cuda_new_event(handle context) {
  CUevent event = NULL;
  status s = CALL_IN(context, cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
  return (handle_result){s, (handle)event};
}

status gorun_cuda_destroy_event(handle context, handle event) {
  return CALL_IN(context, cuEventDestroy, (CUevent)event);
}

status gorun_cuda_record_event(handle context, handle event, handle stream) {
  return CALL_IN(context, cuEventRecord, (CUevent)event, (CUstream)stream);
}

status gorun_cuda_wait_event(handle context, handle stream, handle event) {
  return CALL_IN(context, cuStreamWaitEvent, (CUstream)stream, (CUevent)event, 0);
}

status gorun_cuda_query_event(handle context, handle event) {
  return CALL_IN(context, cuEventQuery, (CUevent)event);
}

// Copies

status gorun_cuda_copy(handle context, handle dst, handle src, size_t bytes, handle stream) {
  return CALL_IN(context, cuMemcpyDtoDAsync, dst, src, bytes, (CUstream)stream);
}

status gorun_cuda_fill(handle context, handle dst, uint8_t value, size_t bytes, handle stream) {
  return CALL_IN(context, cuMemsetD8Async, dst, value, bytes, (CUstream)stream);
}

status gorun_cuda_copy_to_pinned(handle context, uint8_t *dst, handle src, size_t bytes, handle stream) {
  return CALL_IN(context, cuMemcpyDtoHAsync, dst, src, bytes, (CUstream)stream);
}

status gorun_cuda_copy_from_pinned(handle context, handle dst, uint8_t *src, size_t bytes, handle stream) {
  return CALL_IN(context, cuMemcpyHtoDAsync, dst, src, bytes, (CUstream)stream);
}

status gorun_cuda_upload(handle context, handle dst, uint8_t *src, size_t bytes) {
  // A copy from pageable memory returns once it is staged, before it has landed.
  status s = CALL_IN(context, cuMemcpyHtoD, dst, src, bytes);
  return s.code == CUDA_SUCCESS ? gorun_cuda_sync_stream(context, 0) : s;
}

status gorun_cuda_download(handle context, uint8_t *dst, handle src, size_t bytes) {
  return CALL_IN(context, cuMemcpyDtoH, dst, src, bytes);
}

// Kernels

module_result gorun_cuda_load_module(handle context, const char *ptx) {
  module_result r = {0};
  CUmodule module = NULL;
  CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void *values[LENGTH(options)] = {r.log, (void *)(sizeof r.log - 1)};
  r.status = CALL_IN(context, cuModuleLoadDataEx, &module, ptx, LENGTH(options), options, values);
  r.module = (handle)module;
  return r;
}

status gorun_cuda_unload_module(handle context, handle module) {
  return CALL_IN(context, cuModuleUnload, (CUmodule)module);
}

handle_result gorun_cuda_function(handle context, handle module, const char *name) {
  CUfunction function = NULL;
  status s = CALL_IN(context, cuModuleGetFunction, &function, (CUmodule)module, name);
  return (handle_result){s, (handle)function};
}

status gorun_cuda_launch(handle context, handle function, dim grid, dim block, handle stream,
                         uint8_t *params, size_t params_size) {
  void *extra[] = {
      (void *)CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT, params,
      (void *)CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT,    &params_size,
      (void *)CU_LAUNCH_PARAM_END_AS_INT,
  };
  return CALL_IN(context, cuLaunchKernel, (CUfunction)function, grid.x, grid.y, grid.z, block.x,
                 block.y, block.z, 0, (CUstream)stream, NULL, params_size ? extra : NULL);
}
